//! A running store with two partitions, on which to stage a story.

use std::sync::Arc;
use std::time::Duration;

use ottla_platform::sim::Crash;
use ottla_records::{BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp};
use ottla_store::{AppendError, Log, Options, ReadLimits, Store};

use crate::machine::Machine;
use crate::model::{Model, Promise, State};
use crate::owner::{Digest, partition};

pub const UNLIMITED: ReadLimits = ReadLimits { max_bytes: 1 << 30, at_least_one: true };

pub struct Scene {
    pub machine: Machine,
    pub store: Store,
    pub models: [Model; 2],
    batches_made: u32,
}

impl Scene {
    pub fn new(adjust: impl FnOnce(&mut Options)) -> Self {
        let mut machine = Machine::new(1);
        adjust(&mut machine.options);
        let store = machine.open().unwrap().store;
        machine.threads.settle();
        Self { machine, store, models: [0, 1].map(partition).map(Model::new), batches_made: 0 }
    }

    /// Queues a batch like no other.
    pub fn append(&mut self, index: usize) -> Result<(), AppendError> {
        self.batches_made += 1;
        let (value, time) = (format!("record {}", self.batches_made), Timestamp(7));
        let mut batch = BatchBuilder::new(Codec::Uncompressed);
        batch.push(time, None, Some(value.as_bytes()));
        self.models[index].append(&self.store, batch.build(), &[time], 0, LeaderEpoch(1))?;
        self.store.flush();
        Ok(())
    }

    /// Each round is one block, with a run of two batches for each partition.
    pub fn write_rounds(&mut self, count: usize) {
        for _ in 0..count {
            [0, 0, 1, 1].into_iter().for_each(|index| self.append(index).unwrap());
            self.machine.threads.run();
        }
    }

    pub fn idle(&self, time: Duration) {
        self.machine.threads.pass(time);
        self.machine.threads.run();
    }

    pub fn state(&self, index: usize) -> &State {
        self.models[index].now().unwrap()
    }

    /// Checks that every record is there after a power cut, and returns the logs.
    pub fn restart_whole(&mut self) -> Vec<Arc<Log<Digest>>> {
        self.machine.crash(Crash::PowerLoss);
        let opened = self.machine.open().unwrap();
        self.store = opened.store;
        self.models.iter_mut().for_each(|model| model.recover(&opened.logs, Promise::Everything));
        self.read_whole();
        opened.logs
    }

    pub fn read_whole(&self) {
        for state in self.models.iter().filter_map(Model::now) {
            let all = Offset(0)..state.end;
            let records = self.store.read(&*state.log, all.clone(), UNLIMITED).unwrap();
            assert!(records.pieces.concat() == state.read(&all, UNLIMITED).0);
        }
    }
}
