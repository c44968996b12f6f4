//! The incremental fetch sessions of a broker (KIP-227).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ottla_platform::{Instant, Platform};
use ottla_protocol::ResponseError;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::session::Session;

/// A full cache gives up a session only if it has not been used for this long.
const EVICT_AFTER: Duration = Duration::from_secs(120);

/// Over all sessions, at about 250 bytes each. A consumer that gets no session still works.
const MOST_PARTITIONS: usize = 1_000_000;

pub struct FetchSessions {
    slots: usize,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    sessions: BTreeMap<i32, Cached>,
    partitions: usize,
}

struct Cached {
    session: Arc<tokio::sync::Mutex<Session>>,
    next_epoch: i32,
    last_used: Instant,
    partitions: usize,
}

pub type InUse = OwnedMutexGuard<Session>;

impl FetchSessions {
    pub fn new(slots: usize) -> Self {
        Self { slots, cache: Mutex::default() }
    }

    /// Keeps `session` under a new id if there is room. Otherwise the id is 0.
    pub(super) fn begin(&self, platform: &Platform, session: Session, keep: bool) -> (i32, InUse) {
        let partitions = session.len();
        let session = Arc::new(tokio::sync::Mutex::new(session));
        let in_use = session.clone().try_lock_owned().expect("nobody else has it yet");
        if !keep || partitions == 0 {
            return (0, in_use);
        }
        let (now, mut cache) = (platform.clock.now(), self.cache.lock());
        let mut evicted = Vec::new();
        while cache.sessions.len() >= self.slots || cache.partitions + partitions > MOST_PARTITIONS
        {
            match cache.sessions.iter().min_by_key(|(_, cached)| cached.last_used) {
                Some((&id, oldest)) if now - oldest.last_used >= EVICT_AFTER => {
                    evicted.push(cache.remove(id))
                }
                _ => return (0, in_use),
            }
        }
        // Random, so that a client from before a restart does not land in another's session.
        let mut ids = std::iter::repeat_with(|| (platform.random.next_u64() >> 33) as i32);
        let id = ids
            .find(|id| *id != 0 && !cache.sessions.contains_key(id))
            .expect("the draws never end");
        cache.partitions += partitions;
        cache.sessions.insert(id, Cached { session, next_epoch: 1, last_used: now, partitions });
        // Dropping a session visits its partitions, so not under the lock.
        drop(cache);
        (id, in_use)
    }

    pub(super) fn resume(
        &self,
        platform: &Platform,
        id: i32,
        epoch: i32,
        by_id: bool,
    ) -> Result<InUse, ResponseError> {
        let mut cache = self.cache.lock();
        let cached = cache.sessions.get_mut(&id).ok_or(ResponseError::FetchSessionIdNotFound)?;
        // One that is still in use has a reply outstanding, which the client cannot have seen.
        let in_use =
            cached.session.clone().try_lock_owned().ok().filter(|_| epoch == cached.next_epoch);
        let in_use = in_use.ok_or(ResponseError::InvalidFetchSessionEpoch)?;
        if in_use.by_id != by_id {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        cached.next_epoch = epoch.checked_add(1).unwrap_or(1);
        cached.last_used = platform.clock.now();
        Ok(in_use)
    }

    /// Notes a session's new size. One that is empty, or has outgrown the cache, ends; its id is
    /// then 0.
    pub(super) fn resize(&self, id: i32, partitions: usize) -> Result<i32, ResponseError> {
        let mut cache = self.cache.lock();
        let cached = cache.sessions.get_mut(&id).ok_or(ResponseError::FetchSessionIdNotFound)?;
        let before = std::mem::replace(&mut cached.partitions, partitions);
        cache.partitions = cache.partitions - before + partitions;
        let outgrown = cache.partitions > MOST_PARTITIONS;
        if partitions > 0 && !outgrown {
            return Ok(id);
        }
        cache.remove(id);
        if outgrown { Err(ResponseError::FetchSessionIdNotFound) } else { Ok(0) }
    }

    pub(super) fn end(&self, id: i32) {
        let ended = self.cache.lock().remove(id);
        drop(ended);
    }
}

impl Cache {
    fn remove(&mut self, id: i32) -> Option<Cached> {
        self.sessions.remove(&id).inspect(|cached| self.partitions -= cached.partitions)
    }
}
