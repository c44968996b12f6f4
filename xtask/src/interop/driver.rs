//! Our end of the conversation with a driver, which `interop/README.md` describes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::Write;
use std::net::SocketAddr;
use std::process::{ChildStdin, Command};
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result, bail};
use ottla_client::ResponseError;
use ottla_records::Codec;

use super::record::Record;
use crate::process::{PATIENCE, Process};
use crate::programs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Library {
    Java,
    ConfluentKafka,
    KafkaPython,
    FranzGo,
}

impl Library {
    pub const ALL: [Self; 4] = [Self::Java, Self::ConfluentKafka, Self::KafkaPython, Self::FranzGo];

    fn command(self) -> Result<Command> {
        let python = |script| {
            let mut python = programs::python()?;
            python.arg(script);
            Ok(python)
        };
        match self {
            Self::Java => programs::java("Driver"),
            Self::ConfluentKafka => python("confluent_kafka_driver.py"),
            Self::KafkaPython => python("kafka_python_driver.py"),
            Self::FranzGo => programs::go_binary("client").map(Command::new),
        }
    }
}

impl Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Java => "java",
            Self::ConfluentKafka => "confluent-kafka",
            Self::KafkaPython => "kafka-python",
            Self::FranzGo => "franz-go",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None,
    Leader,
    All,
    Idempotent,
}

impl Acks {
    pub const ALL: [Self; 4] = [Self::None, Self::Leader, Self::All, Self::Idempotent];
}

impl Display for Acks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "0",
            Self::Leader => "1",
            Self::All => "all",
            Self::Idempotent => "idempotent",
        })
    }
}

/// What producers call a codec.
pub fn codec_name(codec: Codec) -> &'static str {
    match codec {
        Codec::Uncompressed => "none",
        Codec::Gzip => "gzip",
        Codec::Snappy => "snappy",
        Codec::Lz4 => "lz4",
        Codec::Zstd => "zstd",
    }
}

/// What a producer learns of a record.
pub struct Receipt {
    pub offset: i64,
    pub timestamp: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Consumed {
    pub offset: usize,
    pub log_append_time: bool,
    pub record: Record,
}

/// An error that the library reported.
#[derive(Debug, thiserror::Error)]
#[error("error {code}: {message}")]
struct Refusal {
    code: i16,
    message: String,
}

/// Turns the `expected` error into a success, and anything else into an error.
pub fn expect_refusal<T>(outcome: Result<T>, expected: ResponseError) -> Result<()> {
    match outcome {
        Ok(_) => bail!("succeeded, expected {expected:?}"),
        Err(error) => match error.downcast_ref() {
            Some(Refusal { code, .. }) if *code == expected.code() => Ok(()),
            _ => Err(error.context(format!("expected {expected:?}"))),
        },
    }
}

/// A running driver.
pub struct Driver {
    library: Library,
    commands: ChildStdin,
    answers: Receiver<String>,
    _process: Process,
}

impl Driver {
    pub fn start(library: Library, broker: SocketAddr) -> Result<Self> {
        let (sender, answers) = mpsc::channel();
        let (_process, commands) =
            Process::converse(library.command()?.arg(broker.to_string()), move |line| {
                // Nobody listens once the driver has been dropped.
                let _ = sender.send(line.to_owned());
            })?;
        Ok(Self { library, commands, answers, _process })
    }

    pub fn create(&mut self, topic: &str, partitions: usize, configs: &[&str]) -> Result<()> {
        self.ask("create", topic, format!("{partitions} {}", configs.join(" "))).map(drop)
    }

    /// `PARTITION:LEADER:REPLICAS:ISR` for each partition, sorted.
    pub fn describe(&mut self, topic: &str) -> Result<Vec<String>> {
        let mut partitions =
            self.ask_for_each("describe", topic, "", |word| Some(word.to_owned()))?;
        partitions.sort();
        Ok(partitions)
    }

    pub fn config(&mut self, topic: &str, key: &str) -> Result<String> {
        self.ask("config", topic, key)
    }

    pub fn delete(&mut self, topic: &str) -> Result<()> {
        self.ask("delete", topic, "").map(drop)
    }

    pub fn produce(
        &mut self,
        topic: &str,
        acks: Acks,
        codec: Codec,
        records: &[Record],
    ) -> Result<Vec<Receipt>> {
        let records: Vec<String> = records.iter().map(Record::to_string).collect();
        let arguments = format!("{acks} {} {}", codec_name(codec), records.join(" "));
        self.ask_for_each("produce", topic, arguments, |word| {
            let (offset, timestamp) = word.split_once(':')?;
            Some(Receipt { offset: offset.parse().ok()?, timestamp: timestamp.parse().ok()? })
        })
    }

    /// Waits for `count` records from `offset` on.
    pub fn consume(
        &mut self,
        topic: &str,
        partition: usize,
        offset: usize,
        count: usize,
    ) -> Result<Vec<Consumed>> {
        self.ask_for_each("consume", topic, format!("{partition} {offset} {count}"), |word| {
            let (offset, rest) = word.split_once(':')?;
            let (clock, record) = rest.split_once(':')?;
            let (offset, record) = (offset.parse().ok()?, Record::parse(record)?);
            Some(Consumed { offset, log_append_time: clock == "append", record })
        })
    }

    /// `when` is `earliest`, `latest` or a timestamp.
    pub fn offset(
        &mut self,
        topic: &str,
        partition: usize,
        when: impl Display,
    ) -> Result<Option<usize>> {
        let answer = self.ask("offset", topic, format!("{partition} {when}"))?;
        Ok(if answer == "-1" { None } else { Some(answer.parse()?) })
    }

    /// A group's offsets by partition. Only the assistant knows this command.
    pub fn committed(&mut self, topic: &str, group: &str) -> Result<BTreeMap<usize, usize>> {
        let offsets = self.ask_for_each("committed", topic, group, |word| {
            let (partition, offset) = word.split_once(':')?;
            Some((partition.parse().ok()?, offset.parse().ok()?))
        })?;
        Ok(offsets.into_iter().collect())
    }

    fn ask_for_each<T>(
        &mut self,
        command: &str,
        topic: &str,
        arguments: impl Display,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>> {
        let answer = self.ask(command, topic, arguments)?;
        let parse = |word| parse(word).with_context(|| format!("{command} answered {word:?}"));
        answer.split_whitespace().map(parse).collect()
    }

    fn ask(&mut self, command: &str, topic: &str, arguments: impl Display) -> Result<String> {
        self.exchange(&format!("{command} {topic} {arguments}\n"))
            .with_context(|| format!("{}: {command} {topic}", self.library))
    }

    fn exchange(&mut self, line: &str) -> Result<String> {
        self.commands.write_all(line.as_bytes())?;
        let answer = self.answers.recv_timeout(PATIENCE).context("no answer")?;
        if let Some(words) = answer.strip_prefix("ok") {
            return Ok(words.trim().to_owned());
        }
        let refusal = answer.strip_prefix("error ").and_then(|rest| rest.split_once(' '));
        let (code, message) = refusal.with_context(|| format!("answered {answer:?}"))?;
        bail!(Refusal { code: code.parse()?, message: message.to_owned() })
    }
}
