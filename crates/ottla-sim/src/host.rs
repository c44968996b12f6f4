//! One simulated machine, and the node's process on it.

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ottla_broker::{Node, NodeError};
use ottla_config::Config;
use ottla_platform::sim::{Crash, SeededRandom, SimDisk, SimSpawner};
use ottla_platform::{Access, Clock, Disk, Instant, Platform};
use rand::Rng;
use rand::rngs::SmallRng;
use tokio::sync::Notify;

use crate::network::SimNetwork;
use crate::trace::{Trace, digest};

pub const DATA_DIRECTORY: &str = "/data";

/// What can strike in the middle of a change to a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    Crash(Crash),
    IoError,
}

/// What outlives a process.
#[derive(Clone)]
pub struct Machine {
    pub name: String,
    pub disk: SimDisk,
    pub network: SimNetwork,
    random: Arc<SeededRandom>,
    slowest_disk_step: Duration,
}

impl Machine {
    pub fn new(name: String, random: &mut SmallRng, trace: &Trace) -> Self {
        let disk = SimDisk::new(random.random());
        let (host, calls) = (name.clone(), trace.clone());
        disk.before_each_call(move || calls.record(&host, "disk call"));
        Self {
            network: SimNetwork::new(&name, random.random(), trace.clone()),
            random: Arc::new(SeededRandom::new(random.random())),
            slowest_disk_step: Duration::from_millis(random.random_range(1..=10)),
            name,
            disk,
        }
    }

    /// The machine as a new process sees it.
    pub fn platform(&self) -> Platform {
        let random = self.random.clone();
        Platform {
            clock: Arc::new(SimClock),
            disk: self.disk.mount(),
            memory: 1 << 30,
            network: Arc::new(self.network.clone()),
            random: random.clone(),
            spawner: Arc::new(SimSpawner { random, longest_pause: self.slowest_disk_step }),
        }
    }

    /// A line for each of the node's files, with its checksum.
    pub fn files(&self) -> io::Result<Vec<String>> {
        files_at(&*self.disk.mount(), Path::new(DATA_DIRECTORY))
    }
}

fn files_at(disk: &dyn Disk, path: &Path) -> io::Result<Vec<String>> {
    if let Ok(names) = disk.list(path) {
        let below = names.iter().map(|name| files_at(disk, &path.join(name)));
        return Ok(below.collect::<io::Result<Vec<_>>>()?.concat());
    }
    let file = disk.open(path, Access::Buffered)?;
    let mut bytes = vec![0; file.size()? as usize];
    file.read_at(&mut bytes, 0)?;
    Ok(vec![format!("{}: {}", path.display(), digest(&bytes))])
}

struct SimClock;

impl Clock for SimClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn unix_millis(&self) -> i64 {
        turmoil::since_epoch().expect("only a host reads the clock").as_millis() as i64
    }
}

/// One life of a node, as its supervisor sees it.
#[derive(Default)]
pub struct Process {
    pub terminate: Notify,
    pub exit: RefCell<Option<Result<(), NodeError>>>,
}

impl Process {
    /// Never returns, since turmoil would then leave the node's tasks and sockets as they are.
    pub async fn run(self: Rc<Self>, machine: Machine, config: Config) -> turmoil::Result {
        let _sockets = machine.network.begin_process();
        let exit = self.serve(machine.platform(), config).await;
        self.exit.replace(Some(exit));
        std::future::pending().await
    }

    async fn serve(&self, platform: Platform, config: Config) -> Result<(), NodeError> {
        let node = Node::start(platform, config).await?;
        tokio::select! {
            biased;
            error = node.failed() => Err(error),
            () = self.terminate.notified() => node.stop().await,
        }
    }
}
