//! The queue for slots under RolloutBudgets. Who holds a slot is in the Releases' records; only the
//! order of those who wait lives here alone.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use baton_api::{Labels, RolloutBudgetSpec};
use jiff::Timestamp;

use crate::model::{AppKey, Clock};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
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

#[derive(Default)]
pub struct Queue {
    pub budgets: BTreeMap<String, RolloutBudgetSpec>,
    /// The labels of the hub's namespaces.
    pub namespaces: HashMap<String, Labels>,
    /// By budget.
    pub last_starts: HashMap<String, Timestamp>,
    entries: BTreeMap<AppKey, Entry>,
    /// Those that move or fail. They are few, where thousands may wait.
    counted: BTreeSet<AppKey>,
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
    /// `wants` is `None` where that is not known just now. Gives whether anything changed.
    pub fn note(&mut self, application: &AppKey, usage: Usage, wants: Option<bool>) -> bool {
        let old = self.entries.remove(application).unwrap_or_default();
        let mut entry = Entry { usage, ..old };
        match wants {
            Some(true) if entry.ticket.is_none() => {
                self.counter += 1;
                entry.ticket = Some(self.counter);
            }
            Some(false) => (entry.ticket, entry.granted) = (None, false),
            _ => {}
        }
        if entry != Entry::default() {
            self.entries.insert(application.clone(), entry);
        }
        match entry.is_moving() || usage.failing {
            true => self.counted.insert(application.clone()),
            false => self.counted.remove(application),
        };
        entry != old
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

    pub fn queued_under(&self, budget: &RolloutBudgetSpec) -> usize {
        self.entries
            .iter()
            .filter(|(key, entry)| entry.waits() && self.covers(budget, &key.namespace))
            .count()
    }

    pub fn wait_of(&self, application: &AppKey) -> Option<Wait> {
        let entry = self.entries.get(application)?;
        entry.waits().then(|| self.reasons(application))
    }

    pub fn reasons(&self, application: &AppKey) -> Wait {
        let is_failing = self.entries.get(application).is_some_and(|entry| entry.usage.failing);
        let covering = self.budgets.iter().filter(|(_, budget)| self.covers(budget, &application.namespace));
        let budgets: Vec<_> = covering.map(|(name, _)| name.clone()).collect();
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
            self.last_turns.insert(next.namespace.clone(), self.counter);
            self.entries.entry(next.clone()).or_default().granted = true;
            self.counted.insert(next.clone());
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

    pub fn forget_namespace(&mut self, name: &str) {
        self.namespaces.remove(name);
        self.last_turns.remove(name);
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
        let may_start = |(key, entry): &(&AppKey, &Entry)| {
            let mut covering = tallies.iter().filter(|(_, budget, _)| self.covers(budget, &key.namespace));
            entry.waits() && covering.all(|it| allows(it, entry.usage))
        };
        let mut busy = HashMap::<&str, usize>::new();
        for (key, _) in self.counted().filter(|(_, entry)| entry.is_moving()) {
            *busy.entry(&key.namespace).or_default() += 1;
        }
        let rank = |(key, entry): &(&AppKey, &Entry)| {
            (busy.get(key.namespace.as_str()), self.last_turns.get(&key.namespace), entry.ticket)
        };
        self.entries.iter().filter(may_start).min_by_key(rank).map(|(key, _)| key.clone())
    }
}
