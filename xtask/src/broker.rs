//! One broker, Ottla or Kafka, as a child process on a loopback port.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;

use crate::kafka::Kafka;
use crate::process::{self, Process};
use crate::workspace;

/// How long a start or a stop may take. Kafka on a busy machine needs much of it.
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Ottla,
    Kafka,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ottla => "Ottla",
            Self::Kafka => "Kafka",
        })
    }
}

/// What to start.
#[derive(Clone, Debug)]
pub struct Options {
    pub kind: Kind,
    /// Holds the broker's data in `data` and its output in `broker.log`.
    pub directory: PathBuf,
    /// A free one is picked if this is `None`.
    pub port: Option<u16>,
    /// Broker settings, which win over those that we choose.
    pub settings: Vec<(String, String)>,
    pub environment: Vec<(String, String)>,
}

impl Options {
    pub fn new(kind: Kind, directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        Self { kind, directory, port: None, settings: Vec::new(), environment: Vec::new() }
    }

    pub fn setting(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.push((key.to_owned(), value.to_string()));
        self
    }
}

/// A broker with node id 1. It is killed on drop; its directory stays.
pub struct Broker {
    kind: Kind,
    address: SocketAddr,
    log: PathBuf,
    command: Command,
    process: Option<Process>,
}

impl Broker {
    /// Builds or fetches the broker if need be, starts it, and waits until it serves.
    pub fn start(options: Options) -> Result<Self> {
        let Options { kind, directory, port, settings: chosen, environment } = options;
        fs::create_dir_all(&directory)?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.map_or_else(free_port, Ok)?));
        let data = directory.join("data");
        let log = directory.join("broker.log");

        let mut settings = match kind {
            Kind::Ottla => ottla_settings(address),
            Kind::Kafka => kafka_settings(address)?,
        };
        settings.insert("node.id".into(), "1".into());
        settings.insert("log.dirs".into(), data.display().to_string());
        settings.extend(chosen);
        let settings = settings.iter().map(|(key, value)| format!("{key}={value}"));

        let mut command = match kind {
            Kind::Ottla => ottla_command(settings)?,
            Kind::Kafka => kafka_command(settings, &directory, &data)?,
        };
        let output = File::options().create(true).append(true).open(&log)?;
        command.envs(environment).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        let mut broker = Self { kind, address, log, command, process: None };
        broker.restart()?;
        Ok(broker)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The id of the running process.
    pub fn pid(&self) -> Result<u32> {
        self.process.as_ref().map(Process::id).context("the broker is not running")
    }

    /// Fails if the broker has ended.
    pub fn check_running(&mut self) -> Result<()> {
        let process = self.process.as_mut().context("the broker is not running")?;
        match process.status()? {
            Some(status) => bail!("{} ended with {status}. {}", self.kind, self.last_words()),
            None => Ok(()),
        }
    }

    /// Halts the broker with SIGSTOP, so that it does nothing more until it is killed.
    pub fn freeze(&mut self) -> Result<()> {
        self.process.as_mut().context("the broker is not running")?.signal(Signal::STOP)
    }

    /// Ends the broker with SIGKILL. It is an error if it had ended by itself.
    pub fn kill(&mut self) -> Result<()> {
        self.end(Signal::KILL).map(drop)
    }

    /// Ends the broker with SIGTERM, and expects a clean stop.
    pub fn stop(&mut self) -> Result<()> {
        let status = self.end(Signal::TERM)?;
        // The JVM reports the signal even after an orderly shutdown.
        let clean = match self.kind {
            Kind::Ottla => 0,
            Kind::Kafka => 128 + Signal::TERM.as_raw(),
        };
        ensure!(status.code() == Some(clean), "stopped with {status}. {}", self.last_words());
        Ok(())
    }

    /// Starts a killed or stopped broker on the same port and data. Returns how long it took to
    /// serve.
    pub fn restart(&mut self) -> Result<Duration> {
        ensure!(self.process.is_none(), "the broker is still running");
        let announcement = match self.kind {
            Kind::Ottla => "listening on",
            Kind::Kafka => "Kafka Server started",
        };
        let mut log = File::open(&self.log)?;
        log.seek(SeekFrom::End(0))?;
        let mut output = Vec::new();

        let start = Instant::now();
        let mut process = Process::spawn(&mut self.command)?;
        process::poll("the broker to serve", PATIENCE, || {
            if let Some(status) = process.status()? {
                bail!("it ended with {status}");
            }
            log.read_to_end(&mut output)?;
            Ok(String::from_utf8_lossy(&output).contains(announcement).then_some(()))
        })
        .with_context(|| format!("{} did not start. {}", self.kind, self.last_words()))?;
        self.process = Some(process);
        Ok(start.elapsed())
    }

    fn end(&mut self, signal: Signal) -> Result<std::process::ExitStatus> {
        let mut process = self.process.take().context("the broker is not running")?;
        process
            .signal(signal)
            .and_then(|()| process.wait(PATIENCE))
            .with_context(|| self.last_words())
    }

    fn last_words(&self) -> String {
        let output = fs::read(&self.log).unwrap_or_default();
        let tail = process::tail(&String::from_utf8_lossy(&output));
        format!("{} ends:\n{tail}", self.log.display())
    }
}

fn ottla_settings(address: SocketAddr) -> BTreeMap<String, String> {
    BTreeMap::from([("listeners".into(), format!("PLAINTEXT://{address}"))])
}

fn kafka_settings(address: SocketAddr) -> Result<BTreeMap<String, String>> {
    let controller = SocketAddr::new(address.ip(), free_port()?);
    let settings = [
        ("process.roles", "broker,controller"),
        ("listeners", &format!("PLAINTEXT://{address},CONTROLLER://{controller}")),
        ("controller.listener.names", "CONTROLLER"),
        ("controller.quorum.voters", &format!("1@{controller}")),
        ("offsets.topic.replication.factor", "1"),
        ("transaction.state.log.replication.factor", "1"),
        ("transaction.state.log.min.isr", "1"),
    ];
    Ok(settings.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

fn ottla_command(settings: impl Iterator<Item = String>) -> Result<Command> {
    let mut command = Command::new(ottla_binary()?);
    command.arg("serve");
    for setting in settings {
        command.arg("--override").arg(setting);
    }
    // Ottla would read these as settings.
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("KAFKA_") {
            command.env_remove(name);
        }
    }
    Ok(command)
}

/// The binary that `OTTLA_BIN` names, or else a release build of this checkout.
fn ottla_binary() -> Result<PathBuf> {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    if let Some(binary) = std::env::var_os("OTTLA_BIN").map(PathBuf::from).or(BUILT.get().cloned())
    {
        return Ok(binary);
    }
    process::run(workspace::cargo().args(["build", "--release", "--package", "ottla"]))?;
    Ok(BUILT.get_or_init(|| workspace::target().join("release/ottla")).clone())
}

fn kafka_command(
    settings: impl Iterator<Item = String>,
    directory: &Path,
    data: &Path,
) -> Result<Command> {
    let kafka = Kafka::fetch()?;
    let file = directory.join("server.properties");
    fs::write(&file, settings.map(|setting| setting + "\n").collect::<String>())?;
    if !data.join("meta.properties").exists() {
        process::run(kafka.format(&file).stdout(Stdio::null()))?;
    }
    Ok(kafka.broker(&file))
}

/// Picks from below the range that the kernel gives to outgoing connections. One of those could
/// take the port while the broker is down, even a client that ends up connected to itself.
fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| rand::random_range(20_000..32_000))
        .take(100)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .context("found no free port")
}
