//! Other programs: running one to its end, and keeping one from outliving us.

use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// Runs a command on our own terminal, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("starting {}", name_of(command)))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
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
