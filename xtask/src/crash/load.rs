//! The producer and the consumer of `interop/go/crash`, as child processes.

use std::net::SocketAddr;
use std::process::{ChildStdin, Command};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use super::trace::Trace;
use super::{PARTITIONS, TOPIC};
use crate::process::{self, PATIENCE, Process};
use crate::programs;

pub struct Load {
    pub input: ChildStdin,
    role: &'static str,
    process: Process,
    heard: Arc<Mutex<Heard>>,
}

#[derive(Default)]
struct Heard {
    trace: Trace,
    interruptions: usize,
    first_fault: Option<anyhow::Error>,
}

impl Load {
    pub fn producer(broker: SocketAddr) -> Result<Self> {
        Self::start("producer", &["produce", &broker.to_string(), TOPIC, &PARTITIONS.to_string()])
    }

    pub fn consumer(broker: SocketAddr) -> Result<Self> {
        Self::start("consumer", &["consume", &broker.to_string(), TOPIC])
    }

    fn start(role: &'static str, arguments: &[&str]) -> Result<Self> {
        let heard = Arc::<Mutex<Heard>>::default();
        let shared = Arc::clone(&heard);
        let mut command = Command::new(programs::go_binary("crash")?);
        let (process, input) = Process::converse(command.args(arguments), move |line| {
            let mut heard = shared.lock();
            if line == "interrupted" {
                heard.interruptions += 1;
            } else if let Err(fault) = heard.trace.add(line) {
                heard.first_fault.get_or_insert(fault);
            }
        })?;
        Ok(Self { input, role, process, heard })
    }

    /// How many produce requests have gone unanswered.
    pub fn interruptions(&self) -> usize {
        self.heard.lock().interruptions
    }

    /// Fails if the program has given up, or reported a record out of place.
    pub fn check(&mut self) -> Result<()> {
        if let Some(fault) = self.heard.lock().first_fault.take() {
            return Err(fault.context(format!("as the {} saw it", self.role)));
        }
        if let Some(status) = self.process.status()? {
            bail!("the {} gave up with {status}", self.role);
        }
        Ok(())
    }

    /// Waits until it has reported `count` records in all, for as long as more keep coming.
    pub fn await_records(&mut self, count: usize) -> Result<()> {
        let mut reported = 0;
        while reported < count {
            reported = process::poll("another record", PATIENCE, || {
                let now = self.heard.lock().trace.len();
                self.check()?;
                Ok((now > reported).then_some(now))
            })
            .with_context(|| format!("the {} had {reported} of {count} records", self.role))?;
        }
        Ok(())
    }

    /// Waits for `count` records, and ends the program.
    pub fn finish(mut self, count: usize) -> Result<Trace> {
        self.await_records(count)?;
        Ok(std::mem::take(&mut self.heard.lock().trace))
    }
}
