//! The members of one group as running processes, and the journal that they share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::PARTITIONS;
use super::client::Client;
use super::ledger::Ledger;
use crate::interop::Stage;
use crate::interop::stage::eventually;
use crate::process::{self, PATIENCE, Process};
use crate::workspace;

/// Kafka's default. Only the tests that wait for a session to end need a shorter one.
const SESSION: Duration = Duration::from_secs(45);

pub struct Group {
    pub id: String,
    /// What the members that join from now on subscribe to: a topic, or a pattern.
    pub subscription: String,
    /// What they ask for under the classic protocol.
    pub session: Duration,
    pub ledger: Ledger,
    broker: SocketAddr,
    topic: String,
    members: BTreeMap<String, Member>,
    /// Every member appends to this one file, so that its lines are in the order of events.
    journal: File,
    unread: BufReader<File>,
    partial_line: String,
    directory: TempDir,
}

struct Member {
    process: Process,
    commands: PipeWriter,
}

impl Group {
    /// A group without members, for a topic of [`PARTITIONS`] partitions.
    pub fn new(broker: SocketAddr, id: &str, topic: &str) -> Result<Self> {
        let directory = workspace::scratch("group")?;
        let path = directory.path().join("journal");
        let mut ledger = Ledger::default();
        ledger.expect_topic(topic, PARTITIONS);
        Ok(Self {
            id: id.to_owned(),
            subscription: topic.to_owned(),
            session: SESSION,
            ledger,
            broker,
            topic: topic.to_owned(),
            members: BTreeMap::new(),
            journal: File::options().create(true).append(true).open(&path)?,
            unread: BufReader::new(File::open(&path)?),
            partial_line: String::new(),
            directory,
        })
    }

    /// Runs a part of a test. If it fails, the error tells the group's state, and its files stay.
    pub fn play<T>(&mut self, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        part(self).or_else(|error| {
            self.directory.disable_cleanup(true);
            let (state, files) = (self.ledger.summary(), self.directory.path().display());
            bail!("{error:#}\n{state}the journal and the members' logs stay in {files}")
        })
    }

    /// Starts a member. Only Java takes `options`.
    pub fn join(&mut self, name: &str, client: Client, options: &[&str]) -> Result<()> {
        let (input, commands) = io::pipe()?;
        let log = File::create(self.directory.path().join(format!("{name}.log")))?;
        let process = Process::spawn(
            client
                .command()?
                .args([&self.broker.to_string(), &self.id, name, &self.subscription])
                .args([client.protocol().to_string(), self.session.as_millis().to_string()])
                .args(options)
                .stdin(input)
                .stdout(self.journal.try_clone()?)
                .stderr(log),
        )?;
        self.members.insert(name.to_owned(), Member { process, commands });
        Ok(())
    }

    pub fn tell(&mut self, name: &str, command: &str) -> Result<()> {
        let member = self.members.get_mut(name).context("no such member")?;
        Ok(writeln!(member.commands, "{command}")?)
    }

    /// Has a member close its consumer, and waits for its end.
    pub fn leave(&mut self, name: &str) -> Result<()> {
        let Member { mut process, commands } =
            self.members.remove(name).context("no such member")?;
        drop(commands);
        let status = process.wait(PATIENCE).with_context(|| format!("{name} leaves"))?;
        ensure!(status.success(), "{name} left with {status}:\n{}", self.last_words(name));
        self.note(name, "left")
    }

    /// Ends a member with SIGKILL.
    pub fn kill(&mut self, name: &str) -> Result<()> {
        self.catch_up()?;
        let Member { process, commands: _still_open } =
            self.members.remove(name).context("no such member")?;
        drop(process);
        self.note(name, "killed")
    }

    /// Waits until the members share the partitions evenly, and commit new records of each.
    pub fn settle(&mut self) -> Result<()> {
        self.expect_new_work()?;
        self.await_settled()
    }

    /// The first half of [`Self::settle`], for groups that should settle side by side.
    pub fn expect_new_work(&mut self) -> Result<()> {
        self.catch_up()?;
        self.ledger.mark();
        Ok(())
    }

    pub fn await_settled(&mut self) -> Result<()> {
        let names: Vec<String> = self.members.keys().cloned().collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.wait_for(&format!("{names:?} to settle"), |ledger| ledger.is_settled(&names))
    }

    pub fn wait_for(&mut self, awaited: &str, holds: impl Fn(&Ledger) -> bool) -> Result<()> {
        process::poll(awaited, PATIENCE, || {
            self.catch_up()?;
            Ok(holds(&self.ledger).then_some(()))
        })
    }

    /// Waits until the group has read and committed all that its topic holds now.
    pub fn drain(&mut self, stage: &mut Stage) -> Result<()> {
        let topic = self.topic.clone();
        let ends = eventually(|| stage.ends(&topic, PARTITIONS))?;
        self.wait_for(&format!("commits of {ends:?}"), |ledger| {
            ends.iter().enumerate().all(|(p, &end)| ledger.partition(&topic, p).committed >= end)
        })
    }

    /// Drains the topic, has every member leave, and checks the offsets that the broker has kept.
    pub fn finish(&mut self, stage: &mut Stage) -> Result<()> {
        self.drain(stage)?;
        while let Some(name) = self.members.keys().next().cloned() {
            self.leave(&name)?;
        }
        let kept = stage.assistant()?.committed(&self.topic, &self.id)?;
        for index in 0..PARTITIONS {
            let partition = self.ledger.partition(&self.topic, index);
            let (kept, possible) = (kept.get(&index), partition.committed..=partition.read);
            ensure!(
                kept.is_some_and(|offset| possible.contains(offset)),
                "the broker has offset {kept:?} for partition {index}, expected {possible:?}"
            );
        }
        Ok(())
    }

    fn note(&mut self, name: &str, event: &str) -> Result<()> {
        self.journal.write_all(format!("{name} {event}\n").as_bytes())?;
        self.catch_up()
    }

    /// Enters the journal's new lines in the ledger, and checks that no member has died.
    fn catch_up(&mut self) -> Result<()> {
        while self.unread.read_line(&mut self.partial_line)? > 0 {
            if let Some(line) = self.partial_line.strip_suffix('\n') {
                self.ledger.enter(line).with_context(|| format!("at {line:?}"))?;
                self.partial_line.clear();
            }
        }
        let ended = self.members.iter_mut().find_map(|(name, member)| {
            member.process.status().transpose().map(|status| (name.clone(), status))
        });
        match ended {
            Some((name, status)) => {
                bail!("{name} ended with {}:\n{}", status?, self.last_words(&name))
            }
            None => Ok(()),
        }
    }

    fn last_words(&self, name: &str) -> String {
        let log = fs::read(self.directory.path().join(format!("{name}.log")));
        process::tail(&String::from_utf8_lossy(&log.unwrap_or_default()))
    }
}
