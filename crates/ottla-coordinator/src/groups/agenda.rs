//! When to look at things again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_platform::Instant;

/// At most one time for each id.
///
/// A time only ever moves closer. Whoever is woken checks what is really due and asks again, so a
/// heartbeat, which only puts a deadline off, changes nothing here.
#[derive(Debug, Default)]
pub(crate) struct Agenda {
    by_id: BTreeMap<Arc<str>, Instant>,
    by_time: BTreeSet<(Instant, Arc<str>)>,
    id_bytes: usize,
}

impl Agenda {
    pub fn wake_by(&mut self, id: &Arc<str>, at: Instant) {
        if self.by_id.get(id).is_some_and(|&planned| planned <= at) {
            return;
        }
        self.cancel(id);
        self.id_bytes += id.len();
        self.by_id.insert(id.clone(), at);
        self.by_time.insert((at, id.clone()));
    }

    /// Returns whether it was there.
    pub fn cancel(&mut self, id: &str) -> bool {
        let Some((id, at)) = self.by_id.remove_entry(id) else { return false };
        self.id_bytes -= id.len();
        self.by_time.remove(&(at, id))
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Arc<str>> {
        self.next().filter(|&at| at <= now)?;
        let id = self.by_time.first()?.1.clone();
        self.cancel(&id);
        Some(id)
    }

    pub fn next(&self) -> Option<Instant> {
        self.by_time.first().map(|&(at, _)| at)
    }

    pub fn contains(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    pub fn bytes(&self) -> usize {
        self.id_bytes + self.len() * 4 * super::OVERHEAD
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }
}

pub(crate) fn earliest<const N: usize>(times: [Option<Instant>; N]) -> Option<Instant> {
    times.into_iter().flatten().min()
}
