//! `ottla serve`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use ottla::{Config, Node, Platform};
use ottla_config::{SettingsFile, Sources};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[command(after_help = "Settings also come from the environment: KAFKA_NUM_PARTITIONS sets \
    num.partitions. An override beats the environment, which beats the file.")]
pub struct Arguments {
    /// Kafka's server.properties. Without it: localhost:9092, with the data in ./ottla-data
    file: Option<PathBuf>,
    /// Set one setting; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = key_and_value)]
    overrides: Vec<(String, String)>,
    /// Check the settings and exit
    #[arg(long)]
    check: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let levels = Targets::new().with_default(Level::INFO).with_target("openraft", Level::ERROR);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(levels).init();

    let config = load_settings(arguments.file, arguments.overrides)?;
    if arguments.check {
        say("The settings are valid.");
        return Ok(());
    }
    // Each connection takes a file descriptor, and the usual soft limit is only 1,024.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_name("network").enable_all().build()?;
    let outcome = runtime.block_on(serve(config));
    runtime.shutdown_background();
    outcome
}

fn load_settings(file: Option<PathBuf>, overrides: Vec<(String, String)>) -> Result<Config> {
    let file = file.map(|path| match std::fs::read(&path) {
        Ok(bytes) => Ok(SettingsFile { name: path.display().to_string(), bytes }),
        Err(error) => Err(anyhow!("cannot read {}: {error}", path.display())),
    });
    let environment = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect();
    let loaded = Config::load(Sources { file: file.transpose()?, environment, overrides })?;
    for notice in loaded.notices {
        match notice.is_warning() {
            true => tracing::warn!("{notice}"),
            false => tracing::info!("{notice}"),
        }
    }
    Ok(loaded.config)
}

async fn serve(config: Config) -> Result<()> {
    // From before the start, so that a signal during recovery stops the node cleanly too.
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let id = config.node_id;
    tokio::spawn(crate::allocator::return_freed_memory());
    let node = Node::start(Platform::real(), config).await?;
    let directories: Vec<_> = node.directories().map(|path| format!("{path:?}")).collect();
    tracing::info!(
        "node {id} of cluster {} keeps its data in {}",
        node.cluster_id().escape_debug(),
        directories.join(", ")
    );
    for listener in node.listeners() {
        say(&format!("Ottla is listening on {listener}"));
    }
    tokio::select! {
        error = node.failed() => return Err(error.into()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    node.stop().await?;
    tracing::info!("stopped");
    Ok(())
}

/// A closed standard output is no reason to stop serving.
fn say(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

fn key_and_value(argument: &str) -> Result<(String, String), &'static str> {
    let (key, value) = argument.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
