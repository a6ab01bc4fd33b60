//! A work queue: it holds each key at most once, and never gives one to two workers at a time.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::time::Duration;

use backon::ExponentialBackoff;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::retries;

pub struct Queue<K> {
    waiting: Mutex<Waiting<K>>,
    added: Notify,
}

/// Of the keys that are due, those of an earlier priority go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Does not wait for a free worker either, up to twice their number.
    Urgent,
    Active,
    Routine,
}

struct Waiting<K> {
    /// By priority.
    in_order: [BTreeSet<(Instant, K)>; 3],
    due: HashMap<K, Instant>,
    /// Of the keys that are not routine, waiting or not.
    priorities: HashMap<K, Priority>,
}

impl<K: Ord + Hash> Waiting<K> {
    fn set_of(&mut self, key: &K) -> &mut BTreeSet<(Instant, K)> {
        &mut self.in_order[self.priorities.get(key).copied().unwrap_or(Priority::Routine) as usize]
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let waiting =
            Waiting { in_order: Default::default(), due: HashMap::new(), priorities: HashMap::new() };
        Self { waiting: Mutex::new(waiting), added: Notify::new() }
    }
}

impl<K: Clone + Ord + Hash + std::fmt::Display> Queue<K> {
    pub fn add(&self, key: &K) {
        self.add_at(key, Instant::now());
    }

    /// How many are due and not yet taken.
    pub fn depth(&self) -> usize {
        let now = Instant::now();
        self.waiting.lock().due.values().filter(|when| **when <= now).count()
    }

    pub fn add_at(&self, key: &K, when: Instant) {
        let mut waiting = self.waiting.lock();
        match waiting.due.get(key).copied() {
            Some(sooner) if sooner <= when => return,
            Some(later) => drop(waiting.set_of(key).remove(&(later, key.clone()))),
            None => {}
        }
        waiting.due.insert(key.clone(), when);
        waiting.set_of(key).insert((when, key.clone()));
        self.added.notify_one();
    }

    /// It holds until it is set again.
    pub fn set_priority(&self, key: &K, priority: Priority) {
        let mut waiting = self.waiting.lock();
        let entry = waiting.due.get(key).map(|when| (*when, key.clone()));
        let entry = entry.and_then(|entry| waiting.set_of(key).take(&entry));
        match priority {
            Priority::Routine => waiting.priorities.remove(key),
            _ => waiting.priorities.insert(key.clone(), priority),
        };
        if let Some(entry) = entry {
            waiting.set_of(key).insert(entry);
            self.added.notify_one();
        }
    }

    /// The first key that is due, is not being worked on and has a worker, or else when one will be.
    fn take(&self, busy: &HashSet<K>, workers: usize) -> Result<K, Option<Instant>> {
        let (mut waiting, now) = (self.waiting.lock(), Instant::now());
        let open = waiting
            .in_order
            .iter()
            .zip([2 * workers, workers, workers])
            .filter(|(_, most)| busy.len() < *most);
        let firsts = open.filter_map(|(set, _)| set.iter().find(|(_, key)| !busy.contains(key)));
        let first = firsts.min_by_key(|(when, _)| now.max(*when)).cloned().ok_or(None)?;
        if first.0 > now {
            return Err(Some(first.0));
        }
        waiting.set_of(&first.1).remove(&first);
        waiting.due.remove(&first.1);
        Ok(first.1)
    }

    /// Works until dropped. `work` may ask to be called again after a while. An error or a panic
    /// costs its own key a pause, and the other keys nothing.
    pub async fn run<F>(&self, workers: usize, work: impl Fn(K) -> F) -> !
    where
        F: Future<Output = anyhow::Result<Option<Duration>>> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        let mut keys = HashMap::new();
        let mut busy = HashSet::new();
        let mut pauses: HashMap<K, ExponentialBackoff> = HashMap::new();
        loop {
            let next = match self.take(&busy, workers) {
                Ok(key) => {
                    keys.insert(tasks.spawn(work(key.clone())).id(), key.clone());
                    busy.insert(key);
                    continue;
                }
                Err(next) => next,
            };
            let ended = tokio::select! {
                () = self.added.notified() => continue,
                () = tokio::time::sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => continue,
                Some(ended) = tasks.join_next_with_id() => ended,
            };
            let (id, outcome) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
            let Some(key) = keys.remove(&id) else { continue };
            busy.remove(&key);
            let again = match outcome {
                Ok(again) => {
                    pauses.remove(&key);
                    again
                }
                Err(error) => {
                    tracing::warn!("{key}: {error:#}");
                    pauses.entry(key.clone()).or_insert_with(retries).next()
                }
            };
            if let Some(when) = again.and_then(|pause| Instant::now().checked_add(pause)) {
                self.add_at(&key, when);
            }
        }
    }
}
