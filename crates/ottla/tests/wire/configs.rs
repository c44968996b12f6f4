//! DescribeConfigs.

use ottla_client::messages::describe_configs_response::DescribeConfigsResourceResult;

use crate::support::*;

const SET_ON_TOPIC: i8 = 1;
const SET_ON_BROKER: i8 = 4;
const DEFAULT: i8 = 5;

fn entries(reply: DescribeConfigsResponse) -> Vec<DescribeConfigsResourceResult> {
    let mut result = only(reply.results);
    assert_eq!(status(result.error_code), Ok(()), "{:?}", result.error_message);
    result.configs.sort_by(|a, b| a.name.cmp(&b.name));
    result.configs
}

fn summary(entry: &DescribeConfigsResourceResult) -> (&str, Option<&str>, i8) {
    (&entry.name, entry.value.as_deref(), entry.config_source)
}

#[tokio::test]
async fn a_setting_comes_from_the_topic_exactly_when_it_was_set_there() {
    let broker = Broker::start().await;
    let configs = [("cleanup.policy", "delete"), ("retention.ms", "123456789")];
    let name = broker.create(creatable(1, &configs)).await.name;
    for version in versions(ApiKey::DescribeConfigs) {
        let request = describe_configs(TOPIC_RESOURCE, &name, &[]);
        let all = entries(broker.ask_at(version, &request).await);
        let (own, inherited): (Vec<_>, Vec<_>) =
            all.iter().map(summary).partition(|(_, _, source)| *source == SET_ON_TOPIC);

        assert_eq!(own, configs.map(|(key, value)| (key, Some(value), SET_ON_TOPIC)), "v{version}");
        assert!(inherited.contains(&("compression.type", Some("producer"), DEFAULT)));
        assert!(all.iter().all(|entry| !entry.read_only && entry.synonyms.is_empty()));
    }
}

#[tokio::test]
async fn synonyms_come_on_request_with_the_strongest_first() {
    let broker = Broker::start().await;
    let name = broker.create(creatable(1, &[("max.message.bytes", "5000")])).await.name;
    let request = describe_configs(TOPIC_RESOURCE, &name, &["max.message.bytes", "no.such.key"]);
    for version in versions(ApiKey::DescribeConfigs) {
        let reply = broker.ask_at(version, &request.clone().with_include_synonyms(true)).await;
        let entry = only(entries(reply));
        let synonyms = entry.synonyms.iter().map(|s| (&*s.name, s.value.as_deref(), s.source));
        let expected = [
            ("max.message.bytes", Some("5000"), SET_ON_TOPIC),
            ("message.max.bytes", Some("1048588"), DEFAULT),
        ];
        assert_eq!(synonyms.collect::<Vec<_>>(), expected, "v{version}");
    }
}

#[tokio::test]
async fn types_come_from_version_3_and_documentation_on_request() {
    let broker = Broker::start().await;
    let name = broker.new_topic(1).await.name;
    let keys = ["cleanup.policy", "compression.type", "max.message.bytes", "retention.ms"];
    for version in versions_from(3, ApiKey::DescribeConfigs) {
        for wanted in [false, true] {
            let request = describe_configs(TOPIC_RESOURCE, &name, &keys);
            let request = request.with_include_documentation(wanted);
            let found = entries(broker.ask_at(version, &request).await);
            let found = found.iter().map(|e| (e.config_type, e.documentation.is_some()));
            // A list, a string, an int and a long.
            assert_eq!(found.collect::<Vec<_>>(), [7, 2, 3, 5].map(|kind| (kind, wanted)));
        }
    }
}

#[tokio::test]
async fn all_that_describes_a_topic_can_be_given_to_a_new_one() {
    let broker = Broker::start().await;
    let describe = async |topic: Topic| {
        entries(broker.ask(&describe_configs(TOPIC_RESOURCE, &topic.name, &[])).await)
    };
    let original = describe(broker.new_topic(1).await).await;
    let configs: Vec<_> =
        original.iter().map(|e| (&*e.name, e.value.as_deref().unwrap())).collect();

    let copy = describe(broker.create(creatable(1, &configs)).await).await;

    let expected = configs.iter().map(|&(key, value)| (key, Some(value), SET_ON_TOPIC));
    assert_eq!(copy.iter().map(summary).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[tokio::test]
async fn a_broker_describes_itself_under_kafkas_names() {
    let broker = Broker::start().await;
    let node = broker.node_id().await.0.to_string();
    for version in versions(ApiKey::DescribeConfigs) {
        let request = describe_configs(BROKER_RESOURCE, &node, &[]);
        let all = entries(broker.ask_at(version, &request).await);
        let entry = |name: &str| all.iter().find(|entry| &*entry.name == name).unwrap();

        for (name, value) in [
            ("auto.create.topics.enable", "true"),
            ("default.replication.factor", "1"),
            ("log.retention.hours", "168"),
            ("message.max.bytes", "1048588"),
            ("num.partitions", "1"),
        ] {
            assert_eq!(summary(entry(name)), (name, Some(value), DEFAULT), "v{version}");
        }
        assert_eq!(entry("node.id").value.as_deref(), Some(&*node));
        assert_eq!(entry("listeners").config_source, SET_ON_BROKER);
        assert!(entry("node.id").read_only && !entry("message.max.bytes").read_only);
        assert!(entry("ssl.key.password").is_sensitive);
    }
}

#[tokio::test]
async fn resources_fail_independently() {
    let broker = Broker::start().await;
    let (topic, unknown) = (broker.new_topic(1).await, Topic::unknown());
    let cases = [
        (TOPIC_RESOURCE, &**unknown.name, Err(UnknownTopicOrPartition)),
        (TOPIC_RESOURCE, "a b", Err(InvalidTopicException)),
        (TOPIC_RESOURCE, &topic.name, Ok(())),
        (BROKER_RESOURCE, "77", Err(InvalidRequest)),
        (BROKER_RESOURCE, "one", Err(InvalidRequest)),
        // The defaults that all brokers share.
        (BROKER_RESOURCE, "", Ok(())),
    ];
    let resources =
        cases.iter().flat_map(|(kind, name, _)| describe_configs(*kind, name, &[]).resources);
    let request = DescribeConfigsRequest::default().with_resources(resources.collect());
    for version in versions(ApiKey::DescribeConfigs) {
        let results = broker.ask_at(version, &request).await.results;
        let results =
            results.iter().map(|r| (r.resource_type, &*r.resource_name, status(r.error_code)));
        assert_eq!(results.collect::<Vec<_>>(), cases, "v{version}");
    }
}
