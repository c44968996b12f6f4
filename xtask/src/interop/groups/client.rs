//! The libraries that can be members of a group, and the protocols that each speaks.

use std::fmt::{self, Display};
use std::process::Command;

use anyhow::Result;

use crate::programs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Java(Protocol),
    ConfluentKafka(Protocol),
    FranzGo(Protocol),
    Sarama,
    KafkaPython,
    KafkaJs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The classic protocol, in which a rebalance starts with all giving up all they have.
    Eager,
    /// The classic protocol, in which members give up only what moves (KIP-429).
    Cooperative,
    /// KIP-848.
    Consumer,
}

impl Client {
    /// Its member program, which is fetched and built if need be.
    pub fn command(self) -> Result<Command> {
        let go = || programs::go_binary("member").map(Command::new);
        let (mut command, argument) = match self {
            Self::Java(_) => return programs::java("Member"),
            Self::ConfluentKafka(_) => (programs::python()?, "confluent_kafka_member.py"),
            Self::FranzGo(_) => (go()?, "franz-go"),
            Self::Sarama => (go()?, "sarama"),
            Self::KafkaPython => (programs::python()?, "kafka_python_member.py"),
            Self::KafkaJs => (programs::node()?, "member.js"),
        };
        command.arg(argument);
        Ok(command)
    }

    pub fn protocol(self) -> Protocol {
        match self {
            Self::Java(protocol) | Self::ConfluentKafka(protocol) | Self::FranzGo(protocol) => {
                protocol
            }
            Self::Sarama | Self::KafkaPython | Self::KafkaJs => Protocol::Eager,
        }
    }
}

impl Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let library = match self {
            Self::Java(_) => "java",
            Self::ConfluentKafka(_) => "confluent-kafka",
            Self::FranzGo(_) => "franz-go",
            Self::Sarama => "sarama",
            Self::KafkaPython => "kafka-python",
            Self::KafkaJs => "kafkajs",
        };
        write!(f, "{library}-{}", self.protocol())
    }
}

impl Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eager => "eager",
            Self::Cooperative => "cooperative",
            Self::Consumer => "consumer",
        })
    }
}
