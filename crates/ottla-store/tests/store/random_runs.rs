//! Random changes, reads and faults, checked against the model.
//!
//! `OTTLA_STORE_SEEDS=0..5000` runs other seeds than the few that run by default.

use std::ops::Range;
use std::time::Duration;

use ottla_platform::sim::Crash;
use ottla_records::{BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp};
use ottla_store::{AppendError, ReadError, ReadLimits, Store};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, RngCore, SeedableRng};

use crate::machine::{DIRECTORY, Machine};
use crate::model::{Model, Promise, State};
use crate::owner::partition;
use crate::scene::UNLIMITED;

#[test]
fn the_store_agrees_with_the_model() {
    let seeds = std::env::var("OTTLA_STORE_SEEDS").unwrap_or("0..24".into());
    let (first, end) = seeds.split_once("..").expect("seeds are given as FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        Trial::new(seed, |_| ()).run(400);
    }
}

#[test]
fn a_long_run_builds_catalogs_of_catalogs_and_keeps_few_checkpoints() {
    let mut trial = Trial::new(u64::MAX, |machine| machine.options.sizes.file = 8 << 10);
    trial.run(2500);
    let span =
        |name: &str| name[11..21].parse::<u32>().unwrap() - name[..10].parse::<u32>().unwrap();
    let catalogs = trial.machine.files(".catalog");
    assert!(catalogs.iter().any(|path| span(path.file_name().unwrap().to_str().unwrap()) >= 63));
    assert!((1..=16).contains(&trial.machine.files(".checkpoint").len()));
}

#[test]
#[should_panic(expected = "lost")]
fn a_disk_that_ignores_syncs_fails_the_model() {
    for seed in 0..20 {
        let mut trial = Trial::new(seed, |machine| {
            machine.options.sync = true;
            // In one file, so that it is records that go missing and not the manifest.
            machine.options.sizes.file = 1 << 30;
        });
        trial.machine.threads.settle();
        trial.machine.disk.ignore_syncs();
        trial.append();
        trial.store.flush();
        trial.machine.threads.run();
        trial.crash(Crash::PowerLoss);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    Crash(Crash),
    IoError,
}

struct Trial {
    seed: u64,
    random: SmallRng,
    machine: Machine,
    store: Store,
    models: Vec<Model>,
    fault: Option<Fault>,
    is_cramped: bool,
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the seed was {}", self.seed);
        }
    }
}

impl Trial {
    fn new(seed: u64, adjust: impl FnOnce(&mut Machine)) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut machine = Machine::new(seed);
        let options = &mut machine.options;
        options.sync = random.random_ratio(3, 4);
        options.cache_limit = *[0, 20 << 10, 256 << 10].choose(&mut random).unwrap();
        options.sizes.file = *[8 << 10, 16 << 10, 64 << 10].choose(&mut random).unwrap();
        options.sizes.file_runs = *[10, 200].choose(&mut random).unwrap();
        options.sizes.round = *[1 << 10, 24 << 10].choose(&mut random).unwrap();
        adjust(&mut machine);
        machine.interleave_at_disk_calls();
        // The very first start can be cut short too.
        machine.disk.crash_after(random.random_range(0..30), Crash::PowerLoss);
        drop(machine.open());
        machine.crash(Crash::PowerLoss);
        let store = machine.open().unwrap().store;
        let models = (0..random.random_range(1..7)).map(partition).map(Model::new).collect();
        Self { seed, random, machine, store, models, fault: None, is_cramped: false }
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            match self.random.random_range(0..200) {
                0..60 => self.append(),
                60..110 => (0..self.random.random_range(1..6)).for_each(|_| {
                    self.machine.threads.step();
                }),
                110..120 => {
                    let millis = *[1, 25, 300, 4000].choose(&mut self.random).unwrap();
                    self.machine.threads.pass(Duration::from_millis(millis));
                }
                120..165 => self.query(),
                165..180 => self.truncate(),
                180..182 => {
                    let index = self.random.random_range(0..self.models.len());
                    self.models[index].delete(&self.store);
                }
                182..187 => self.settle(),
                187..189 => self.cramp(),
                189..196 => self.plan_fault(60),
                196..198 => {
                    let crash = self.any_crash();
                    self.crash(crash);
                }
                _ => self.close(),
            }
            while self.has_faulted() {
                self.restart_after_fault();
            }
            assert!(!self.store.has_failed(), "the store failed with no fault");
        }
        self.close();
        self.check_all();
    }

    fn append(&mut self) {
        let random = &mut self.random;
        for _ in 0..*[1, 1, 3, 12].choose(random).unwrap() {
            let codec = *Codec::ALL
                .choose(random)
                .filter(|_| random.random_ratio(1, 8))
                .unwrap_or(&Codec::Uncompressed);
            let longest = if random.random_ratio(1, 25) { 8000 } else { 150 };
            let mut builder = BatchBuilder::new(codec);
            let mut timestamps = Vec::new();
            for _ in 0..random.random_range(1..5) {
                let mut value = vec![0; random.random_range(0..longest)];
                random.fill_bytes(&mut value);
                timestamps.push(Timestamp(random.random_range(0..1000)));
                builder.push(*timestamps.last().unwrap(), None, Some(&value));
            }
            let gap = if random.random_ratio(1, 8) { random.random_range(1..9) } else { 0 };
            let epoch = LeaderEpoch(random.random_range(0..9));
            let index = random.random_range(0..self.models.len());
            match self.models[index].append(&self.store, builder.build(), &timestamps, gap, epoch) {
                Err(AppendError::Full) => assert!(self.is_cramped, "a disk with room is full"),
                outcome => outcome.unwrap(),
            }
        }
        self.store.flush();
    }

    fn truncate(&mut self) {
        let index = self.random.random_range(0..self.models.len());
        let Some(state) = self.models[index].now().filter(|s| s.is_acknowledged()) else { return };
        let reach = *[4, 4, 20, 20, 20, u64::MAX].choose(&mut self.random).unwrap();
        let offset =
            Offset(self.random.random_range(state.end.0.saturating_sub(reach)..state.end.0 + 2));
        let Some(cut) = self.unless_faulted(self.store.plan_cut(&*state.log, offset)) else {
            return;
        };
        assert_eq!(cut.end, state.boundary_at(offset));
        if self.models[index].truncate(&self.store, cut).is_err() {
            assert!(self.has_faulted());
        }
    }

    fn query(&mut self) {
        let random = &mut self.random;
        let Some(state) = self.models.choose(random).unwrap().visible().cloned() else { return };
        assert_eq!((state.log.durable_end(), state.log.size()), (state.end, state.size()));
        let reach = *[5, 40, u64::MAX].choose(random).unwrap();
        let start = random.random_range(state.end.0.saturating_sub(reach)..=state.end.0);
        let end =
            if random.random() { state.end.0 } else { random.random_range(start..=state.end.0) };
        let offsets = Offset(start)..Offset(end);
        let most = *[1, 400, 5000, 100_000].choose(random).unwrap();
        let limits =
            ReadLimits { max_bytes: random.random_range(0..most), at_least_one: random.random() };
        let target = Timestamp(1010 - random.random_range(0..32i64).pow(2));
        match random.random_range(0..4) {
            0 => {
                let expected = state.records(&offsets).find(|record| record.timestamp >= target);
                let found = self.store.find_timestamp(&*state.log, offsets, target);
                self.unless_faulted(found).inspect(|found| assert_eq!(*found, expected));
            }
            1 => {
                let offsets = state.boundary_at(offsets.start)..offsets.end;
                let expected = state.records(&offsets).min_by_key(|record| -record.timestamp.0);
                let found = self.store.find_max_timestamp(&*state.log, offsets);
                self.unless_faulted(found).inspect(|found| assert_eq!(*found, expected));
            }
            _ => self.check_read(&state, offsets, limits),
        }
    }

    fn check_read(&self, state: &State, offsets: Range<Offset>, limits: ReadLimits) {
        let (expected, more) = state.read(&offsets, limits);
        let cached = self.store.read_cached(&*state.log, offsets.clone(), limits);
        let read = self.unless_faulted(self.store.read(&*state.log, offsets.clone(), limits));
        for records in cached.into_iter().chain(read.filter(|_| !self.has_faulted())) {
            assert!(records.pieces.concat() == expected, "{offsets:?} with {limits:?} differ");
            assert_eq!(records.size, expected.len());
            assert!(records.more || !more, "batches were left out in silence");
        }
    }

    fn check_all(&self) {
        for state in self.models.iter().filter_map(Model::now) {
            self.check_read(state, Offset(0)..Offset(u64::MAX), UNLIMITED);
        }
    }

    /// Given room and time, all that is queued becomes durable, and then the store sleeps.
    fn settle(&mut self) {
        self.make_room();
        self.machine.threads.settle();
        self.is_cramped = false;
        let mut states = self.models.iter().filter_map(Model::now);
        assert!(self.has_faulted() || states.all(State::is_acknowledged), "a change is stuck");
    }

    fn cramp(&mut self) {
        let space = self.machine.disk.mount().space(DIRECTORY.as_ref());
        let Ok(space) = space else { return assert!(self.has_faulted()) };
        let room = *[0, 10 << 10, 100 << 10].choose(&mut self.random).unwrap();
        self.machine.disk.set_capacity(space.total - space.available + room);
        self.is_cramped = true;
    }

    fn make_room(&self) {
        self.machine.disk.set_capacity(1 << 40);
    }

    fn any_crash(&mut self) -> Crash {
        *[Crash::Kill, Crash::PowerLoss, Crash::PowerLoss].choose(&mut self.random).unwrap()
    }

    fn plan_fault(&mut self, within: u64) {
        let (changes, crash) = (self.random.random_range(0..within), self.any_crash());
        self.fault = Some(if self.random.random_ratio(1, 4) {
            self.machine.disk.fail_after(changes);
            Fault::IoError
        } else {
            self.machine.disk.crash_after(changes, crash);
            Fault::Crash(crash)
        });
    }

    fn has_faulted(&self) -> bool {
        self.fault.is_some() && !self.machine.disk.has_fault_planned()
    }

    fn unless_faulted<T>(&self, outcome: Result<T, ReadError>) -> Option<T> {
        outcome.inspect_err(|error| assert!(self.has_faulted(), "{error}")).ok()
    }

    fn restart_after_fault(&mut self) {
        if self.fault == Some(Fault::IoError) {
            self.machine.threads.run();
            assert!(self.store.has_failed(), "an I/O error went unnoticed");
            let mut states = self.models.iter().filter_map(Model::now);
            assert!(states.all(|state| state.log.owner.0.lock().is_offline));
        }
        let crash = self.any_crash();
        self.crash(crash);
    }

    fn crash(&mut self, crash: Crash) {
        let promise = self.end_process(crash, Promise::Acknowledged);
        self.reopen(promise);
    }

    fn close(&mut self) {
        let outcome = self.machine.close(&self.store);
        if self.has_faulted() {
            return self.restart_after_fault();
        }
        if self.is_cramped {
            return self.crash(Crash::Kill);
        }
        outcome.unwrap();
        self.machine.crash(Crash::PowerLoss);
        self.fault = None;
        self.reopen(Promise::Everything);
    }

    /// Returns what is left of `promise`.
    fn end_process(&mut self, crash: Crash, promise: Promise) -> Promise {
        let fault = self.fault.filter(|_| self.has_faulted());
        let only_killed = crash == Crash::Kill && fault.is_none_or(|f| f == Fault::Crash(crash));
        self.machine.crash(crash);
        self.fault = None;
        let holds = only_killed || self.machine.options.sync || promise == Promise::Everything;
        if holds { promise } else { Promise::Prefix }
    }

    fn reopen(&mut self, mut promise: Promise) {
        self.make_room();
        self.is_cramped = false;
        self.spoil_derived_file();
        let opened = loop {
            if self.random.random_ratio(1, 3) {
                self.plan_fault(30);
            }
            match self.machine.open() {
                Ok(opened) => break opened,
                Err(error) => assert!(self.has_faulted(), "{error}"),
            }
            let crash = self.any_crash();
            promise = self.end_process(crash, promise);
        };
        self.store = opened.store;
        self.models.iter_mut().for_each(|model| model.recover(&opened.logs, promise));
        if self.random.random_ratio(1, 3) {
            self.check_all();
        }
    }

    /// So that recovery starts from older checkpoints too, and from none.
    fn spoil_derived_file(&mut self) {
        let kind = [".checkpoint", ".checkpoint", ".index", ".catalog"].choose(&mut self.random);
        let files = self.machine.files(kind.unwrap());
        if let Some(path) = files.choose(&mut self.random).filter(|_| self.random.random()) {
            self.machine.disk.mount().remove(path).unwrap();
        }
    }
}
