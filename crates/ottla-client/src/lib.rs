//! A Kafka client, for Ottla and for Apache Kafka alike.
//!
//! It reaches the machine only through a [`Platform`], so it runs in the simulator too. It never
//! knows a broker's internals.
//!
//! ```no_run
//! use ottla_client::messages::MetadataRequest;
//! use ottla_client::{Connection, ConnectionOptions, Platform};
//!
//! # async fn example() -> Result<(), ottla_client::Error> {
//! let options = ConnectionOptions::default();
//! let connection = Connection::open(&Platform::real(), "localhost:9092", options).await?;
//! let metadata = connection.send(&MetadataRequest::default().with_topics(None)).await?;
//! println!("{} topics", metadata.topics.len());
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs)]

mod connection;
mod error;

pub use connection::{Connection, ConnectionOptions};
pub use error::{CloseReason, Error};
pub use ottla_platform::Platform;
pub use ottla_protocol::{ApiKey, Request, ResponseError, StrBytes, VersionRange, messages};
