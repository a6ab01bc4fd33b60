//! The queue for slots under RolloutBudgets. Who holds a slot is in the Releases' records; only the
//! order of those who wait lives here alone.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use baton_api::{Labels, RolloutBudgetSpec};
use jiff::Timestamp;

use crate::model::{AppKey, Clock};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub moving: bool,
    pub failing: bool,
}

/// Why an application may not take a slot.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    /// Every budget that covers it.
    pub budgets: Vec<String>,
    pub halted: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Entry {
    usage: Usage,
    /// Set while it wants a slot. Earlier tickets are lower.
    ticket: Option<u64>,
    /// It may take a slot, which its record may not show yet.
    granted: bool,
}

/// What decides whether an application may start: the budgets that cover it, and what it uses already.
type Class = (Vec<String>, Usage);

/// The last turn of an application's namespace, and its ticket.
type Place = (Option<u64>, u64, AppKey);

#[derive(Default)]
pub struct Queue {
    budgets: BTreeMap<String, RolloutBudgetSpec>,
    /// The labels of the hub's namespaces.
    namespaces: HashMap<String, Labels>,
    /// By budget.
    pub last_starts: HashMap<String, Timestamp>,
    entries: BTreeMap<AppKey, Entry>,
    /// Those that move or fail. They are few, where thousands may wait.
    counted: BTreeSet<AppKey>,
    /// Those that wait. A class that may not start is passed over as a whole.
    waiting: BTreeMap<Class, BTreeSet<Place>>,
    counter: u64,
    /// When each namespace last had a turn, by the counter.
    last_turns: HashMap<String, u64>,
    /// Each budget, and whether it was halted, when those who wait were last told.
    told: Vec<(String, bool)>,
}

/// The applications that one budget covers.
#[derive(Default)]
pub struct BudgetUsage<'a> {
    pub moving: Vec<&'a AppKey>,
    pub failing: Vec<&'a AppKey>,
    pub halted: bool,
}

impl Entry {
    fn waits(&self) -> bool {
        self.ticket.is_some() && !self.granted
    }

    fn is_moving(&self) -> bool {
        self.usage.moving || self.granted
    }
}

impl Queue {
    pub fn budgets(&self) -> &BTreeMap<String, RolloutBudgetSpec> {
        &self.budgets
    }

    pub fn set_budgets(&mut self, budgets: BTreeMap<String, RolloutBudgetSpec>) {
        if budgets != self.budgets {
            self.last_starts.retain(|name, _| budgets.contains_key(name));
            self.reorder(Vec::from_iter(self.entries.keys().cloned()), |it| it.budgets = budgets);
        }
    }

    /// `None` is for one that has gone.
    pub fn set_namespace(&mut self, name: &str, labels: Option<Labels>) {
        self.reorder(self.applications_in(name), |it| match labels {
            Some(labels) => _ = it.namespaces.insert(name.into(), labels),
            None => _ = (it.namespaces.remove(name), it.last_turns.remove(name)),
        });
    }

    /// What a new controller knows before it has looked at any application.
    pub fn restarted(self) -> Self {
        let Self { budgets, namespaces, last_starts, .. } = self;
        Self { budgets, namespaces, last_starts, ..Self::default() }
    }

    fn applications_in(&self, namespace: &str) -> Vec<AppKey> {
        let keys = self.entries.range(AppKey::first_in(namespace)..).map(|(key, _)| key);
        keys.take_while(|key| key.namespace == namespace).cloned().collect()
    }

    /// Makes a change that can give these applications another class or place.
    fn reorder(&mut self, applications: Vec<AppKey>, change: impl FnOnce(&mut Self)) {
        for (class, place) in self.places(&applications) {
            self.waiting.entry(class).or_default().remove(&place);
        }
        change(self);
        for (class, place) in self.places(&applications) {
            self.waiting.entry(class).or_default().insert(place);
        }
        self.waiting.retain(|_, places| !places.is_empty());
    }

    fn places(&self, applications: &[AppKey]) -> Vec<(Class, Place)> {
        let place = |key: &AppKey| {
            let entry = self.entries.get(key).filter(|it| it.waits())?;
            let turn = self.last_turns.get(&key.namespace).copied();
            Some(((self.covering(&key.namespace), entry.usage), (turn, entry.ticket?, key.clone())))
        };
        applications.iter().filter_map(place).collect()
    }

    /// `wants` is `None` where that is not known just now. Gives whether anything changed.
    pub fn note(&mut self, application: &AppKey, usage: Usage, wants: Option<bool>) -> bool {
        let old = self.entries.get(application).copied().unwrap_or_default();
        let mut entry = Entry { usage, ..old };
        match wants {
            Some(true) if entry.ticket.is_none() => {
                self.counter += 1;
                entry.ticket = Some(self.counter);
            }
            Some(false) => (entry.ticket, entry.granted) = (None, false),
            _ => {}
        }
        if entry != old {
            self.reorder(vec![application.clone()], |it| it.set_entry(application, entry));
        }
        entry != old
    }

    fn set_entry(&mut self, application: &AppKey, entry: Entry) {
        match entry == Entry::default() {
            true => self.entries.remove(application),
            false => self.entries.insert(application.clone(), entry),
        };
        match entry.is_moving() || entry.usage.failing {
            true => self.counted.insert(application.clone()),
            false => self.counted.remove(application),
        };
    }

    fn covering(&self, namespace: &str) -> Vec<String> {
        self.budgets
            .iter()
            .filter(|(_, it)| self.covers(it, namespace))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// A namespace whose labels are not known yet is taken to be covered.
    fn covers(&self, budget: &RolloutBudgetSpec, namespace: &str) -> bool {
        let selector = budget.namespace_selector.as_ref();
        selector.is_none_or(|it| self.namespaces.get(namespace).is_none_or(|labels| it.matches(labels)))
    }

    pub fn tally(&self, budget: &RolloutBudgetSpec) -> BudgetUsage<'_> {
        let mut tally = BudgetUsage::default();
        for (key, entry) in self.counted().filter(|(key, _)| self.covers(budget, &key.namespace)) {
            tally.moving.extend(entry.is_moving().then_some(key));
            tally.failing.extend(entry.usage.failing.then_some(key));
        }
        tally.halted = budget.max_failures.is_some_and(|most| tally.failing.len() >= most as usize);
        tally
    }

    fn counted(&self) -> impl Iterator<Item = (&AppKey, &Entry)> {
        self.counted.iter().map(|key| (key, &self.entries[key]))
    }

    pub fn queued_under(&self, budget: &String) -> usize {
        self.waiting.iter().filter(|((budgets, _), _)| budgets.contains(budget)).map(|(_, it)| it.len()).sum()
    }

    pub fn wait_of(&self, application: &AppKey) -> Option<Wait> {
        let entry = self.entries.get(application)?;
        entry.waits().then(|| self.reasons(application))
    }

    pub fn reasons(&self, application: &AppKey) -> Wait {
        let is_failing = self.entries.get(application).is_some_and(|entry| entry.usage.failing);
        let budgets = self.covering(&application.namespace);
        let halts = |name: &&String| !is_failing && self.told.contains(&((*name).clone(), true));
        Wait { halted: budgets.iter().filter(halts).cloned().collect(), budgets }
    }

    /// Hands out the free slots. Gives the applications that got one, or whose wait has a new reason.
    pub fn advance(&mut self, clock: &Clock) -> Vec<AppKey> {
        let mut woken = Vec::new();
        while let Some(next) = self.next(clock) {
            for (name, budget) in &self.budgets {
                if budget.min_interval.is_some() && self.covers(budget, &next.namespace) {
                    self.last_starts.insert(name.clone(), clock.now());
                }
            }
            self.counter += 1;
            self.reorder(self.applications_in(&next.namespace), |it| {
                it.last_turns.insert(next.namespace.clone(), it.counter);
                it.set_entry(&next, Entry { granted: true, ..it.entries[&next] });
            });
            woken.push(next);
        }
        let news: Vec<_> =
            self.budgets.iter().map(|(name, it)| (name.clone(), self.tally(it).halted)).collect();
        if news != self.told {
            self.told = news;
            woken.extend(self.entries.iter().filter(|(_, entry)| entry.waits()).map(|(key, _)| key.clone()));
        }
        woken
    }

    /// The namespace with the fewest moving, then the one whose turn was longest ago, then the first to ask.
    fn next(&self, clock: &Clock) -> Option<AppKey> {
        let tallies: Vec<_> =
            self.budgets.iter().map(|(name, budget)| (name, budget, self.tally(budget))).collect();
        let allows = |(name, budget, tally): &(&String, &RolloutBudgetSpec, BudgetUsage), usage: Usage| {
            let pause = budget.min_interval.zip(self.last_starts.get(*name));
            (usage.failing || !tally.halted)
                && (usage.moving || tally.moving.len() < budget.max_concurrent as usize)
                && pause.is_none_or(|(interval, last)| clock.passed(*last, interval.0))
        };
        let may_start = |(budgets, usage): &Class| {
            tallies.iter().filter(|(name, ..)| budgets.contains(name)).all(|it| allows(it, *usage))
        };
        let mut busy = HashMap::<&str, usize>::new();
        for (key, _) in self.counted().filter(|(_, entry)| entry.is_moving()) {
            *busy.entry(&key.namespace).or_default() += 1;
        }
        let moving = |(.., key): &Place| busy.get(key.namespace.as_str());
        let first_of = |places: &BTreeSet<Place>| {
            let first = places.iter().find(|it| moving(it).is_none());
            first.or_else(|| places.iter().min_by_key(|it| moving(it))).cloned()
        };
        let firsts =
            self.waiting.iter().filter(|(class, _)| may_start(class)).filter_map(|(_, it)| first_of(it));
        firsts.min_by_key(|it| (moving(it), it.clone())).map(|(.., key)| key)
    }
}
