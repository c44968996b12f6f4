//! Running the binary.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::{env, thread};

use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use super::{Client, Signal, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_ottla");

/// A way to start a node, and the directory that it runs in. Clones share the directory.
#[derive(Clone, Debug)]
pub struct Launch {
    home: Arc<TempDir>,
    file: Option<String>,
    overrides: Vec<(String, String)>,
    variables: Vec<(String, String)>,
    check: bool,
    max_open_files: Option<u32>,
}

impl Launch {
    /// On any free port of the loopback, with its data in `data`.
    pub fn new() -> Self {
        Self::bare().set("listeners", "PLAINTEXT://127.0.0.1:0").set("log.dirs", "data")
    }

    /// With no settings at all.
    pub fn bare() -> Self {
        Self {
            // The system's temporary directory may be in memory, where a sync does nothing.
            home: Arc::new(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()),
            file: None,
            overrides: Vec::new(),
            variables: Vec::new(),
            check: false,
            max_open_files: None,
        }
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.overrides.retain(|(earlier, _)| earlier != key);
        self.overrides.push((key.to_owned(), value.to_owned()));
        self
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn file(self, name: &str, contents: &str) -> Self {
        fs::write(self.path(name), contents).unwrap();
        Self { file: Some(name.to_owned()), ..self }
    }

    pub fn check(self) -> Self {
        Self { check: true, ..self }
    }

    pub fn max_open_files(self, limit: u32) -> Self {
        Self { max_open_files: Some(limit), ..self }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(relative)
    }

    pub async fn start(&self) -> Node {
        self.try_start().await.unwrap_or_else(|exit| panic!("the node did not start: {exit:#?}"))
    }

    /// Runs a process that must end without ever serving.
    pub async fn run(&self) -> Exit {
        self.try_start().await.err().expect("the node serves, though it should have ended")
    }

    /// Runs a process that must refuse to start, and returns its reason.
    pub async fn refusal(&self) -> String {
        let exit = self.run().await;
        exit.assert_refused();
        exit.stderr
    }

    pub async fn try_start(&self) -> Result<Node, Exit> {
        let mut process = self.spawn();
        let address = eventually("the node serves or ends", async || match process.exit() {
            Some(exit) => Some(Err(exit)),
            None => process.addresses().into_iter().next().map(Ok),
        });
        let address = address.await?;
        Ok(Node { client: Client::connect(&address).await, process, launch: self.clone() })
    }

    fn spawn(&self) -> Process {
        let mut command = Command::new(if self.max_open_files.is_some() { "sh" } else { BINARY });
        if let Some(limit) = self.max_open_files {
            command.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#), BINARY]);
        }
        command.arg("serve").args(&self.file).args(self.check.then_some("--check"));
        for (key, value) in &self.overrides {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        for (name, _) in env::vars_os() {
            if name == "CLUSTER_ID" || name.as_encoded_bytes().starts_with(b"KAFKA_") {
                command.env_remove(name);
            }
        }
        let output = TempDir::new().unwrap();
        let capture = |name| File::create(output.path().join(name)).unwrap();
        command.envs(self.variables.iter().cloned()).current_dir(self.home.path());
        command.stdin(Stdio::null()).stdout(capture("stdout")).stderr(capture("stderr"));
        Process { child: command.spawn().unwrap(), output }
    }
}

/// How a process ended, and what it wrote.
#[derive(Debug)]
pub struct Exit {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Exit {
    /// It ended of its own accord, with a reason and without a panic.
    #[track_caller]
    pub fn assert_refused(&self) {
        assert!(self.status.code().is_some_and(|code| code != 0), "{self:#?}");
        assert!(!self.stderr.is_empty() && !self.stderr.contains("panicked"), "{self:#?}");
        assert!(!self.stdout.contains("listening"), "{self:#?}");
    }
}

/// A node that serves, with a connection to its first listener. Dropping it kills it.
pub struct Node {
    client: Client,
    process: Process,
    launch: Launch,
}

impl Node {
    pub async fn start() -> Self {
        Launch::new().start().await
    }

    pub async fn with(key: &str, value: &str) -> Self {
        Launch::new().set(key, value).start().await
    }

    /// The address of each listener, in the order of the setting.
    pub async fn addresses<const N: usize>(&self) -> [String; N] {
        let all = async || self.process.addresses().try_into().ok();
        eventually("all listeners are named", all).await
    }

    pub fn log(&self) -> String {
        self.process.read("stderr")
    }

    /// The most memory that the process has ever held, in MiB.
    #[cfg(target_os = "linux")]
    pub fn peak_mebibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.child.id()));
        let status = status.unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
    }

    /// Ends the process. Any signal but `KILL` must stop it cleanly.
    pub async fn stop(mut self, signal: Signal) {
        assert!(self.process.exit().is_none(), "the node had already ended");
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
        let exit = eventually("the node ends", async || self.process.exit()).await;
        assert!(signal == Signal::KILL || exit.status.success(), "{signal:?}: {exit:#?}");
        assert!(!exit.stderr.contains("panicked"), "{signal:?}: {exit:#?}");
    }

    pub async fn restart(self, signal: Signal) -> Self {
        let launch = self.launch.clone();
        self.stop(signal).await;
        launch.start().await
    }
}

impl std::ops::Deref for Node {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Its output goes to files, which unlike pipes never fill up and stall it.
struct Process {
    child: Child,
    output: TempDir,
}

impl Process {
    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(stream)).unwrap()).into_owned()
    }

    fn addresses(&self) -> Vec<String> {
        let address = |line: &str| {
            let listener = line.strip_prefix("Ottla is listening on ")?.strip_suffix('\n')?;
            let (host, port) = listener.split_once("://")?.1.rsplit_once(':')?;
            let wildcard = matches!(host, "" | "0.0.0.0" | "[::]");
            Some(format!("{}:{port}", if wildcard { "127.0.0.1" } else { host }))
        };
        self.read("stdout").split_inclusive('\n').filter_map(address).collect()
    }

    fn exit(&mut self) -> Option<Exit> {
        let status = self.child.try_wait().unwrap()?;
        Some(Exit { status, stdout: self.read("stdout"), stderr: self.read("stderr") })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("The node's log:\n{}", self.read("stderr"));
        }
    }
}
