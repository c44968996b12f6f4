//! The sides of the comparison, and how each is started. Only one runs at a time.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use tempfile::TempDir;

use super::admin::Admin;
use super::kafka::WarmKafka;
use super::load::{Load, Shape, Target};
use super::machine::Observed;
use super::session::Session;
use super::volume::Volume;
use super::workloads::{Goal, Workload};
use super::{Options, floor, sync_delay};
use crate::broker::{self, Broker, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Side {
    Ottla,
    Kafka,
    /// Kafka on a topic that it syncs before each acknowledgement.
    #[value(skip)]
    SyncingKafka,
    Floor,
}

impl Side {
    pub const ALL: [Self; 4] = [Self::Ottla, Self::Kafka, Self::SyncingKafka, Self::Floor];

    pub fn runs(self, workload: &Workload) -> bool {
        match (self, workload.goal) {
            (Self::Ottla | Self::Kafka, _) => true,
            (Self::SyncingKafka, goal) => matches!(goal, Goal::RoundTrip(_)),
            (Self::Floor, Goal::RecordsPerCpu(_)) => workload.shape.tailing_consumers == 0,
            (Self::Floor, goal) => goal != Goal::Undisturbed,
        }
    }

    /// The broker that this side is, when a topic's settings make no difference.
    pub fn broker(self) -> Option<Kind> {
        match self {
            Self::Ottla => Some(Kind::Ottla),
            Self::Kafka => Some(Kind::Kafka),
            Self::SyncingKafka | Self::Floor => None,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ottla => "Ottla",
            Self::Kafka => "Kafka",
            Self::SyncingKafka => "syncing Kafka",
            Self::Floor => "floor",
        })
    }
}

pub struct Rig<'a> {
    options: &'a Options,
    environment: Vec<(String, String)>,
    interrupted: Arc<AtomicBool>,
    /// Comes before the volume, which can be unmounted only once Kafka is gone.
    kafka: Option<WarmKafka>,
    volume: Volume,
}

impl<'a> Rig<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        // We outlive a first Ctrl-C, to remove many gigabytes and perhaps a mount. It ends the
        // server, so the run fails at once.
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let volume = Volume::new(options.dir.as_deref(), options.journalled)?;
        let preload = options.sync_delay.map(|delay| sync_delay::preload(delay, volume.path()));
        let environment = Vec::from_iter(preload.transpose()?);
        Ok(Self { options, environment, interrupted, kafka: None, volume })
    }

    pub fn directory(&self) -> &Path {
        self.volume.path()
    }

    /// Runs `job` on a warm server with a new topic, and then removes its data.
    pub fn with_session<T>(
        &mut self,
        side: Side,
        shape: Shape,
        job: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        let compile_limit = self.options.warm_up / 5;
        let job = |session: &mut Session| {
            session.warm_up()?;
            if matches!(side, Side::Kafka | Side::SyncingKafka) {
                session.await_quiet_compilers(compile_limit)?;
            }
            job(session)
        };
        match side {
            Side::Kafka => self.kafka()?.with_session(shape, &[], job),
            Side::SyncingKafka => {
                self.kafka()?.with_session(shape, &[("flush.messages", "1")], job)
            }
            Side::Ottla => {
                let directory = self.fresh_directory()?;
                let broker = Broker::start(self.broker_options(Kind::Ottla, directory.path()))?;
                let target = Admin::connect(broker.address())?.prepare("bench", shape, &[])?;
                self.run(Load::start(target, shape)?, broker.pid()?, job)
            }
            Side::Floor => {
                let directory = self.fresh_directory()?;
                let (process, address) = floor::spawn(directory.path(), &self.environment)?;
                let shape = Shape { tailing_consumers: 0, ..shape };
                self.run(Load::start(Target::echo(address, shape), shape)?, process.id(), job)
            }
        }
    }

    pub fn fresh_directory(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(self.directory())?)
    }

    pub fn broker_options(&self, kind: Kind, directory: &Path) -> broker::Options {
        let mut options = broker::Options::new(kind, directory);
        options.environment.clone_from(&self.environment);
        if kind == Kind::Ottla {
            options.settings.clone_from(&self.options.settings);
        }
        options
    }

    pub fn run<T>(
        &self,
        load: Load,
        pid: u32,
        job: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let mut session = Session { load, server: Observed(pid), directory: self.directory() };
        let result = job(&mut session)?;
        session.load.stop()?;
        Ok(result)
    }

    fn kafka(&mut self) -> Result<&mut WarmKafka> {
        let options = self.broker_options(Kind::Kafka, &self.directory().join("kafka"));
        let kafka = match self.kafka.take() {
            Some(kafka) => kafka,
            None => WarmKafka::start(options, self.options.warm_up)?,
        };
        Ok(self.kafka.insert(kafka))
    }
}
