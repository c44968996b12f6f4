//! The writer: one round at a time, from the queue to the disk to the readers.

mod active;
mod encode;
mod queue;
mod slabs;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use ottla_platform::{Instant, Next, Worker};
use ottla_records::Timestamp;

pub use active::{ActiveFile, FilledFile, Leaving};
pub use queue::{Append, Change, Queue};
pub use slabs::touched_slab;

use self::encode::{Encoded, Plan};
use self::queue::Gathered;
use self::slabs::Slabs;
use crate::StoreError;
use crate::format::round::Link;
use crate::shared::Shared;

/// Until a later round says that it was synced, damage to a round looks like a torn write. So a
/// writer that has nothing to write for this long writes an empty round.
const CONFIRM_AFTER: Duration = Duration::from_millis(20);

/// Under a steady trickle those would double the space taken. So past a burst of them, they come
/// only this often.
const CONFIRM_EVERY: Duration = Duration::from_secs(1);
const CONFIRM_BURST: u32 = 64;

/// How often memory is given back, and how long the writer idles before it seals a large file.
const PERIOD: Duration = Duration::from_secs(3);

/// A reply that waits for a slow client keeps alive each buffer that it has a slice of.
const MOST_HELD_BY_READERS: usize = 64 << 20;

/// A file may be sealed this early when the writer idles, and this late when the keeper is behind.
const LEAST_FILL: f32 = 1.0 / 32.0;
const MOST_FILL: f32 = 4.0;

/// A round costs the same whatever it carries. So after a small one, if this many clients have
/// just been answered or are waiting already, the writer lets them share the next.
const LINGER: Duration = Duration::from_micros(250);
const LINGER_BELOW: usize = 64 << 10;
const LINGER_FROM: usize = 6;

const RETRY_WHEN_FULL: Duration = Duration::from_millis(250);

pub struct Writer {
    shared: Arc<Shared>,
    active: ActiveFile,
    last_round: Link,
    /// The highest round on stable storage. With the sync off, the writer learns of no new ones.
    synced: u64,
    gathered: Gathered,
    slabs: Slabs,
    /// Written, and still to be synced.
    in_flight: Option<Encoded>,
    last_written_at: Instant,
    confirm_at: Option<Instant>,
    /// Each empty round puts this off by `CONFIRM_EVERY`.
    confirms_paid_at: Instant,
    period_ends_at: Instant,
    wakers: Vec<Waker>,
}

impl Worker for Writer {
    fn step(&mut self) -> Next {
        if self.shared.has_failed() {
            return Next::Done;
        }
        self.try_step().unwrap_or_else(|error| {
            self.active.drop_unpublished();
            self.shared.fail(error);
            Next::Done
        })
    }
}

impl Writer {
    pub fn new(shared: Arc<Shared>, active: ActiveFile, last_round: Link) -> Self {
        let now = shared.platform.clock.now();
        Self {
            slabs: Slabs::new(shared.options.sizes.slab),
            shared,
            active,
            last_round,
            synced: last_round.number,
            gathered: Gathered::default(),
            in_flight: None,
            last_written_at: now,
            confirm_at: None,
            confirms_paid_at: now,
            period_ends_at: now + PERIOD,
            wakers: Vec::new(),
        }
    }

    fn try_step(&mut self) -> Result<Next, StoreError> {
        if let Some(written) = self.in_flight.take() {
            let length = written.round.header.length as usize;
            let answered = self.sync_and_publish(written)?;
            let is_busy =
                length < LINGER_BELOW && answered + self.shared.queue.lock().len() >= LINGER_FROM;
            return Ok(if is_busy { Next::After(LINGER) } else { Next::Now });
        }
        let now = self.shared.platform.clock.now();
        let idle_for = now - self.last_written_at;
        if now >= self.period_ends_at {
            self.end_period(now, idle_for);
        }
        let sizes = &self.shared.options.sizes;
        let fill = self.active.fill(sizes);
        if fill >= 1.0 && !self.roll(Leaving::Full) && fill >= MOST_FILL {
            return Ok(Next::WhenWoken);
        }
        let closed = self.gathered.refill(&self.shared);
        let confirm = self.confirm_at.is_some_and(|due| now >= due);
        if !self.gathered.is_empty() || confirm {
            match self.write(now)? {
                true => return Ok(Next::Now),
                false if !closed => return Ok(Next::WhenWokenOrAfter(RETRY_WHEN_FULL)),
                // No room, and no time to wait for any: what is left was never acknowledged.
                false => {}
            }
        }
        if closed {
            self.hand_over_last_file();
            return Ok(Next::Done);
        }
        self.rest(now)
    }

    /// Writes the next round, unless the disk has no room for it.
    fn write(&mut self, now: Instant) -> Result<bool, StoreError> {
        let written_at = Timestamp(self.shared.platform.clock.unix_millis());
        let plan = Plan::new(&self.gathered.changes, self.shared.options.sizes.run, written_at);
        if !self.active.make_room(&self.shared, plan.length())? {
            return Ok(false);
        }
        self.trim_cache(self.shared.options.sizes.least_cache);
        let place = self.active.place(self.last_round, self.synced);
        let encoded = plan.encode(&mut self.gathered, place, &mut self.slabs);
        self.active.write(&self.shared, &encoded.pieces)?;
        self.plan_confirmation(now, encoded.round.entries.is_empty());
        self.last_round = encoded.round.header.link();
        self.last_written_at = now;
        self.in_flight = Some(encoded);
        Ok(true)
    }

    fn plan_confirmation(&mut self, now: Instant, round_is_empty: bool) {
        if round_is_empty {
            self.confirms_paid_at = self.confirms_paid_at.max(now) + CONFIRM_EVERY;
        }
        let owed = (self.confirms_paid_at - now).saturating_sub(CONFIRM_EVERY * CONFIRM_BURST);
        self.confirm_at =
            (self.shared.options.sync && !round_is_empty).then(|| now + CONFIRM_AFTER.max(owed));
    }

    /// Returns how many waiters it woke.
    fn sync_and_publish(&mut self, written: Encoded) -> Result<usize, StoreError> {
        let Encoded { round, pieces, logs, has_barrier } = written;
        if self.shared.options.sync {
            self.shared.files.sync(self.active.id, &*self.active.file)?;
            self.synced = round.number();
        }
        self.active.size += u64::from(round.header.length);
        self.shared.cache.lock().extend(round.file, pieces);

        let mut entries = round.located().peekable();
        for log in logs {
            let mut state = log.state.lock();
            while let Some((entry, run)) = entries.next_if(|(entry, _)| entry.log() == log.id) {
                state.shape.apply(entry, round.number());
                state.recent.extend(run);
                self.active.runs.extend(run);
            }
            state.changed_since_checkpoint = true;
            let end = state.shape.end;
            drop(state);
            log.owner.on_durable(end, &mut self.wakers);
        }
        let answered = self.wakers.len();
        self.wakers.drain(..).for_each(Waker::wake);

        if has_barrier {
            self.shared.handover.lock().barrier_round = Some(round.number());
            self.shared.keeper.ring();
        }
        Ok(answered)
    }

    /// Moves on to the file that the keeper has ready, if it has one.
    fn roll(&mut self, reason: Leaving) -> bool {
        let mut handover = self.shared.handover.lock();
        let Some(mut next) = handover.spare.take() else { return false };
        next.succeed(&self.active);
        handover
            .filled
            .push_back(std::mem::replace(&mut self.active, next).finish(self.last_round, reason));
        self.shared.keeper.ring();
        true
    }

    fn hand_over_last_file(&mut self) {
        let mut handover = self.shared.handover.lock();
        if self.active.size > 0 {
            handover.filled.push_back(self.active.finish(self.last_round, Leaving::Idle));
        }
        handover.writer_is_done = true;
        handover.writer_left_changes = !self.gathered.is_empty();
        self.shared.keeper.ring();
    }

    fn end_period(&mut self, now: Instant, idle_for: Duration) {
        self.period_ends_at = now + PERIOD;
        self.shared.cache.lock().begin_period();
        if idle_for >= PERIOD {
            self.trim_cache(0);
            self.gathered.shrink(&self.shared);
            // A restart then has next to nothing to replay, and the file's index leaves memory.
            // Without runs it may hold only the last checkpoint's barrier, and cause the next.
            let fill = self.active.fill(&self.shared.options.sizes);
            if fill >= LEAST_FILL && !self.active.runs.is_empty() {
                self.roll(Leaving::Idle);
            }
            self.slabs.free_unused(self.shared.cache.lock().size());
        }
    }

    fn trim_cache(&mut self, least: usize) {
        let mut cache = self.shared.cache.lock();
        let is_growing = cache.trim(least, self.shared.options.budget.spare());
        let held_by_readers = self.slabs.recycle(cache.size());
        cache.copy_out = held_by_readers > MOST_HELD_BY_READERS;
        drop(cache);

        let mut handover = self.shared.handover.lock();
        let wanted = self.slabs.restock(&mut handover.slabs);
        handover.slabs_wanted = if is_growing && least > 0 { wanted } else { 0 };
        if handover.slabs_wanted > 0 {
            self.shared.keeper.ring();
        }
    }

    fn rest(&mut self, now: Instant) -> Result<Next, StoreError> {
        Ok(if let Some(due) = self.confirm_at {
            Next::WhenWokenOrAfter(due - now)
        } else if self.active.is_short_of_space(&self.shared)? {
            Next::WhenWokenOrAfter(RETRY_WHEN_FULL)
        } else if !self.slabs.is_empty() {
            Next::WhenWokenOrAfter(self.period_ends_at - now)
        } else {
            Next::WhenWoken
        })
    }
}
