//! Other programs: running one to its end, and keeping one from outliving us.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::tempfile;

/// How long we wait for what takes a few seconds at most on an idle machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Runs a command on our own terminal, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("starting {}", name_of(command)))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Runs a command on `input` and keeps what it prints. It is killed if it outlasts [`PATIENCE`].
pub fn capture(command: &mut Command, input: &[u8]) -> Result<Captured> {
    // Unlike pipes, files never fill up while nobody reads them.
    let [mut stdin, stdout, stderr] = [tempfile()?, tempfile()?, tempfile()?];
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let status = Process::spawn(command)?.wait(PATIENCE);

    let stderr = String::from_utf8_lossy(&read_back(stderr)?).into_owned();
    let status = status.with_context(|| tail(&stderr))?;
    Ok(Captured { status, stdout: read_back(stdout)?, stderr })
}

fn read_back(mut file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// How a command ended, and what it printed.
pub struct Captured {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Captured {
    /// Its output as text, if it succeeded.
    pub fn success(self) -> Result<String> {
        Ok(String::from_utf8(self.success_bytes()?)?)
    }

    pub fn success_bytes(self) -> Result<Vec<u8>> {
        ensure!(self.status.success(), "ended with {}:\n{}", self.status, tail(&self.stderr));
        Ok(self.stdout)
    }
}

/// Asks `attempt` again and again until it has an answer, fails, or `limit` has passed.
pub fn poll<T>(
    awaited: &str,
    limit: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(answer) = attempt()? {
            return Ok(answer);
        }
        let waited = start.elapsed();
        if waited > limit {
            bail!("waited {} s in vain for {awaited}", limit.as_secs());
        }
        // Quick answers are timed closely, and slow ones cost little CPU.
        std::thread::sleep(
            (waited / 50).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}

/// A child process that is killed on drop.
pub struct Process {
    name: String,
    child: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = name_of(command);
        let child = command.spawn().with_context(|| format!("starting {name}"))?;
        Ok(Self { name, child })
    }

    /// Starts a program and returns its input. A thread hands each line of its output to `hear`.
    pub fn converse(
        command: &mut Command,
        mut hear: impl FnMut(&str) + Send + 'static,
    ) -> Result<(Self, ChildStdin)> {
        let mut process = Self::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (input, output) = pipes.context("the child has no pipes")?;
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).for_each(|line| hear(&line));
        });
        Ok((process, input))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        poll(&format!("{} to end", self.name), limit, || self.status())
    }

    /// Sends a signal. It is an error if the process has ended already.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if let Some(status) = self.status()? {
            bail!("{} had already ended with {status}", self.name);
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process is gone, which is what we want.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The last lines of a program's output, for an error message.
pub fn tail(output: &str) -> String {
    let lines: Vec<&str> = output.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

fn name_of(command: &Command) -> String {
    let program = Path::new(command.get_program());
    program.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
