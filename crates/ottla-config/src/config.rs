//! A node's settings as typed fields, and the rules that span several settings.

use std::path::PathBuf;
use std::time::Duration;

use crate::environment::Environment;
use crate::groups::{self, GroupConfig};
use crate::listeners::{Listener, Listeners};
use crate::loader::Loader;
use crate::report::{ConfigError, Notice, Origin, Shown};
use crate::settings::{Given, Settings};
use crate::sources::{Assignment, SettingsFile, Sources};
use crate::topic::{self, TopicDefaults};
use crate::value::Value;
use crate::{quorum, table};

/// The settings that a node runs with.
#[derive(Clone, Debug)]
pub struct Config {
    /// Never negative.
    pub node_id: i32,
    /// `cluster.id`: the directories must already hold this cluster's data.
    pub cluster_id: Option<String>,
    /// The container image's `CLUSTER_ID`: the id that a first start gives the cluster. Unlike
    /// `cluster_id`, it does not claim that there is data.
    pub initial_cluster_id: Option<String>,
    pub rack: Option<String>,
    /// Never empty.
    pub log_dirs: Vec<PathBuf>,
    pub metadata_log_dir: PathBuf,
    /// The listeners for clients. Never empty.
    pub listeners: Vec<Listener>,
    /// Not to be opened while this node is the whole quorum.
    pub controller_listeners: Vec<Listener>,
    pub num_partitions: u32,
    /// `None` leaves the choice to the controller.
    pub default_replication_factor: Option<u16>,
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    /// `None` never closes an idle connection.
    pub connections_max_idle: Option<Duration>,
    pub socket_request_max_bytes: usize,
    /// The memory budget for requests, at least `socket_request_max_bytes`. `None` leaves the
    /// choice to the broker.
    pub queued_max_request_bytes: Option<usize>,
    pub fetch_max_bytes: usize,
    pub max_request_partition_size_limit: usize,
    pub max_incremental_fetch_session_cache_slots: usize,
    pub producer_id_expiration: Duration,
    /// If false, a write is acknowledged once the operating system has it.
    pub log_sync_enable: bool,
    /// `None` is a share of the machine's memory.
    pub log_cache_max_bytes: Option<usize>,
    /// What one compressed batch may expand to.
    pub max_decompressed_batch_bytes: usize,
    pub groups: GroupConfig,
    pub(crate) settings: Settings,
    pub(crate) topic_defaults: TopicDefaults,
}

/// Settings that a node can start with, and what to tell its operator about them.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub config: Config,
    pub notices: Vec<Notice>,
}

impl Config {
    /// Reads and checks all settings. The error lists every bad value.
    pub fn load(sources: Sources) -> Result<Loaded, ConfigError> {
        let file = sources.file.as_ref().map(SettingsFile::assignments).transpose();
        let file = file.map_err(|problem| ConfigError { problems: vec![problem] })?;
        let environment = Environment::read(&sources.environment);
        let overrides = sources
            .overrides
            .iter()
            .map(|(key, text)| Assignment::new(Origin::Override, key, text));
        let mut loader =
            Loader::new(file.into_iter().flatten().chain(environment.assignments).chain(overrides));
        for variable in environment.for_java {
            loader.note_meaningless(variable, table::NO_JAVA);
        }

        let node_id = unify_node_id(&mut loader);
        let listeners = Listeners::load(&mut loader);
        quorum::check(&mut loader, node_id, &listeners);
        check_cluster_id(&mut loader, environment.cluster_id.as_deref());
        check_storage(&mut loader);
        check_limits(&mut loader);
        groups::check(&mut loader);

        let (settings, notices) = loader.finish()?;
        Ok(Loaded { config: Self::new(settings, listeners, environment.cluster_id), notices })
    }

    /// The defaults with these overrides, and no notices: for tests and embedded nodes.
    pub fn from_pairs<K: Into<String>, V: Into<String>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, ConfigError> {
        let overrides = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Ok(Self::load(Sources { overrides, ..Sources::default() })?.config)
    }

    fn new(settings: Settings, listeners: Listeners, initial_cluster_id: Option<String>) -> Self {
        let value = |name| settings.value(name);
        let log_dirs = settings.get("log.dirs").unwrap_or_else(|| value("log.dir"));
        let log_dirs: Vec<_> = log_dirs.list().iter().map(PathBuf::from).collect();
        let metadata_log_dir = settings.text("metadata.log.dir").map(PathBuf::from);
        let max_idle = u64::try_from(value("connections.max.idle.ms").integer::<i64>()).ok();
        Self {
            node_id: value("node.id").integer(),
            cluster_id: settings.text("cluster.id"),
            initial_cluster_id,
            rack: settings.text("broker.rack"),
            metadata_log_dir: metadata_log_dir.unwrap_or_else(|| log_dirs[0].clone()),
            log_dirs,
            listeners: listeners.clients,
            controller_listeners: listeners.controllers,
            num_partitions: value("num.partitions").integer(),
            default_replication_factor: settings
                .given("default.replication.factor")
                .map(Value::integer),
            auto_create_topics: value("auto.create.topics.enable").boolean(),
            delete_topic_enable: value("delete.topic.enable").boolean(),
            connections_max_idle: max_idle.map(Duration::from_millis),
            socket_request_max_bytes: value("socket.request.max.bytes").integer(),
            queued_max_request_bytes: request_budget(&settings),
            fetch_max_bytes: value("fetch.max.bytes").integer(),
            max_request_partition_size_limit: value("max.request.partition.size.limit").integer(),
            max_incremental_fetch_session_cache_slots: value(
                "max.incremental.fetch.session.cache.slots",
            )
            .integer(),
            producer_id_expiration: value("producer.id.expiration.ms").millis(),
            log_sync_enable: value("log.sync.enable").boolean(),
            log_cache_max_bytes: settings.given("log.cache.max.bytes").map(Value::integer),
            max_decompressed_batch_bytes: value("max.decompressed.batch.bytes").integer(),
            groups: GroupConfig::new(&settings),
            topic_defaults: TopicDefaults::new(&settings),
            settings,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::load(Sources::default()).expect("the defaults are valid").config
    }
}

/// `node.id` and `broker.id` are one setting, so the one that is given stands for both.
fn unify_node_id(loader: &mut Loader) -> i32 {
    let given = |name| loader.settings.given.get(name).filter(|g| g.value.integer::<i32>() >= 0);
    let mut copy = None;
    match (given("node.id"), given("broker.id")) {
        (Some(node), Some(broker)) if node.value != broker.value => {
            let reason = format!("must equal node.id, which is {}", node.value);
            loader.reject("broker.id", reason);
        }
        (Some(node), None) => copy = Some(("broker.id", node.clone())),
        (None, Some(broker)) => copy = Some(("node.id", broker.clone())),
        _ => {}
    }
    if let Some((name, given)) = copy {
        let setting = table::broker_setting(name).expect("a name in the table");
        loader.settings.given.insert(name.to_owned(), Given { setting, ..given });
    }
    loader.settings.value("node.id").integer()
}

fn check_cluster_id(loader: &mut Loader, from_image: Option<&str>) {
    if let (Some(id), Some(from_image)) = (loader.settings.text("cluster.id"), from_image)
        && id != from_image
    {
        let reason = format!("must equal CLUSTER_ID, which is {}", Shown(from_image));
        loader.reject("cluster.id", reason);
    }
}

fn check_storage(loader: &mut Loader) {
    if let (Some(weaker), Some(_)) =
        (loader.settings.given.get("log.dir"), loader.settings.given("log.dirs"))
    {
        let origin = weaker.origin.clone();
        loader.note(Notice::Shadowed { origin, key: "log.dir".into(), by: "log.dirs".into() });
    }

    if !loader.settings.value("log.sync.enable").boolean() {
        let flushes = topic::FLUSH_SETTINGS.iter().filter_map(|name| table::topic_setting(name));
        for name in flushes.flat_map(|setting| setting.inherits) {
            if loader.settings.given(name).is_some_and(topic::asks_for_flushes) {
                loader.reject(name, topic::FLUSHES_NEED_SYNC);
            }
        }
    }

    // A topic may have a retention of 0; for a whole broker Kafka takes it for a mistake.
    let retentions = table::synonyms("log.retention.ms").unwrap_or_default();
    if let Some(name) = retentions.iter().find(|name| loader.settings.given(name).is_some())
        && loader.settings.value(name) == Value::Integer(0)
    {
        loader.reject(name, "must be at least 1, or -1 for no limit");
    }

    let [min, max] = ["log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"];
    let limit: i64 = loader.settings.value(max).integer();
    if loader.settings.value(min).integer::<i64>() > limit {
        loader.reject(min, format!("must be at most {max}, which is {limit}"));
    }
}

fn check_limits(loader: &mut Loader) {
    let largest: usize = loader.settings.value("socket.request.max.bytes").integer();
    if loader.are_sound(&["socket.request.max.bytes"])
        && request_budget(&loader.settings).is_some_and(|budget| budget < largest)
    {
        let reason =
            format!("must be -1, or at least socket.request.max.bytes, which is {largest}");
        loader.reject("queued.max.request.bytes", reason);
    }

    if loader.settings.value("connections.max.idle.ms") == Value::Integer(0) {
        loader.reject("connections.max.idle.ms", "must be at least 1, or -1 for no limit");
    }

    // With its overrides, a limit of 0 is Kafka's way to admit only certain addresses.
    if loader.settings.value("max.connections.per.ip") == Value::Integer(0) {
        let reason = "must be at least 1: limits by address are not built yet, so none is shut out";
        loader.reject("max.connections.per.ip", reason);
    }
}

fn request_budget(settings: &Settings) -> Option<usize> {
    let bytes: i64 = settings.value("queued.max.request.bytes").integer();
    usize::try_from(bytes).ok().filter(|&bytes| bytes > 0)
}
