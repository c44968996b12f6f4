//! Ottla, as a library: start a [`Node`] in your own process. The `ottla` binary does no more.
//!
//! This crate holds none of the broker's rules.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let config = ottla::Config::from_pairs([("listeners", "PLAINTEXT://127.0.0.1:0")])?;
//! let node = ottla::Node::start(ottla::Platform::real(), config).await?;
//! println!("serving on port {}", node.listeners()[0].port());
//! node.stop().await?;
//! # Ok(())
//! # }
//! ```

pub use ottla_broker::{BoundListener, Node, NodeError};
pub use ottla_config::{Config, ConfigError};
pub use ottla_platform::Platform;
