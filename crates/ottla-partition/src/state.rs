//! All that a partition's mutex guards, and how the store reaches it.

use std::collections::VecDeque;
use std::task::Waker;

use bytes::Bytes;
use ottla_records::{Batch, Offset, Timestamp};
use ottla_store::{AppendError, Owner, ReadError, Recover};
use parking_lot::Mutex;

use crate::replica::Replica;
use crate::{Commit, PartitionError, Watch};

/// The first byte of a snapshot.
const SNAPSHOT_VERSION: u8 = 1;

#[derive(Default)]
pub struct Guarded(pub Mutex<State>);

#[derive(Default)]
pub struct State {
    pub replica: Replica,
    /// In the order of their offsets.
    commits: VecDeque<(Offset, Commit, u32)>,
    pub watchers: Vec<(Watch, u32)>,
    last_read_error: Option<Box<str>>,
}

impl State {
    /// Holds `commit` back until the high watermark reaches `end`.
    pub fn await_commit(&mut self, end: Offset, commit: &Commit, batch: u32) {
        if end > self.replica.watermarks().high_watermark {
            // Only a duplicate belongs anywhere but at the back.
            let later = self.commits.iter().rev().take_while(|(other, ..)| *other > end).count();
            self.commits.insert(self.commits.len() - later, (end, commit.add(), batch));
        }
    }

    /// Ends every wait, as the epoch that it began in has ended.
    pub fn dismiss(&mut self, error: PartitionError, wakers: &mut Vec<Waker>) {
        let commits = self.commits.drain(..);
        wakers.extend(commits.filter_map(|(_, commit, batch)| commit.settle(batch, Some(error))));
        self.report_move(wakers);
    }

    /// Whether a read has failed in another way than the last one that did.
    pub fn is_news(&mut self, error: &ReadError) -> bool {
        let error = Some(error.to_string().into());
        std::mem::replace(&mut self.last_read_error, error) != self.last_read_error
    }

    fn report_move(&mut self, wakers: &mut Vec<Waker>) {
        wakers.extend(self.watchers.drain(..).filter_map(|(watch, slot)| watch.report(slot)));
    }
}

impl Owner for Guarded {
    fn on_durable(&self, end: Offset, wakers: &mut Vec<Waker>) {
        let mut state = self.0.lock();
        if !state.replica.on_durable(end) {
            return;
        }
        let committed = state.replica.watermarks().high_watermark;
        while let Some((_, commit, batch)) =
            state.commits.pop_front_if(|(end, ..)| *end <= committed)
        {
            wakers.extend(commit.settle(batch, None));
        }
        state.report_move(wakers);
    }

    fn on_offline(&self, wakers: &mut Vec<Waker>) {
        let mut state = self.0.lock();
        state.replica.go_offline();
        state.dismiss(AppendError::Offline.into(), wakers);
    }

    fn snapshot(&self, save: &mut dyn FnMut(Bytes)) {
        let state = self.0.lock();
        let bytes = postcard::to_extend(&state.replica.derived, vec![SNAPSHOT_VERSION]);
        save(bytes.expect("derived state is plain data").into());
    }
}

impl Recover for Guarded {
    fn restore(snapshot: &[u8]) -> Option<Self> {
        let mut state = State::default();
        state.replica.derived =
            postcard::from_bytes(snapshot.strip_prefix(&[SNAPSHOT_VERSION])?).ok()?;
        Some(Self(Mutex::new(state)))
    }

    fn replay(&mut self, batch: Batch<'_>, written_at: Timestamp) {
        let epoch = batch.leader_epoch().expect("the store stamps every batch");
        self.0.get_mut().replica.derived.apply(batch, batch.base_offset(), epoch, written_at);
    }
}
