//! What bounds a node's connections, memory, sessions and open files.

use ottla_client::messages::describe_topic_partitions_request::TopicRequest;

use crate::support::*;

#[tokio::test]
async fn a_silent_connection_is_closed_between_frames_or_inside_one() {
    let node = Node::with("connections.max.idle.ms", "1000").await;
    let frame = framed(&encoded(3, &api_versions()));
    let mut sockets = Vec::new();
    for sent in [0, 2, 10, frame.len()] {
        let mut socket = node.socket().await;
        socket.send(&frame[..sent]).await;
        sockets.push(socket);
    }

    sockets[3].reply::<ApiVersionsRequest>(3).await;
    for mut socket in sockets {
        assert_eq!(socket.receive().await, None);
    }
}

#[tokio::test]
async fn a_request_may_be_as_long_as_the_setting_and_no_longer() {
    let node = Node::with("socket.request.max.bytes", "1000").await;
    for (length, answered) in [(1_000, true), (1_001, false)] {
        let mut request = encoded(3, &api_versions());
        request.resize(length, 0);
        let mut socket = node.socket().await;
        socket.send(&framed(&request)).await;
        assert_eq!(socket.receive().await.is_some(), answered, "{length} bytes");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn frames_that_are_declared_and_never_sent_take_no_memory_from_others() {
    let node = Node::start().await;
    let partition = node.new_partition().await;
    let mut stalled = Vec::new();
    for _ in 0..20 {
        let mut socket = node.socket().await;
        socket.send(&100_000_000_i32.to_be_bytes()).await;
        socket.send(&[header(0, 9, None), vec![0; 100_000]].concat()).await;
        stalled.push(socket);
    }

    let (newcomer, value) = (node.another().await, "x".repeat(1_000_000));
    newcomer.append(&partition, &[&value, &value]).await;
    assert_eq!(newcomer.values(&partition).await.len(), 2);
    assert!(node.peak_mebibytes() < 200, "{} MiB", node.peak_mebibytes());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_client_that_reads_no_replies_takes_bounded_memory_and_stalls_nobody() {
    let node = Node::start().await;
    let (partition, value) = (node.new_partition().await, "x".repeat(1_000_000));
    node.append(&partition, &[&value]).await;
    // From the disk, each reply needs memory of its own.
    let node = node.restart(Signal::TERM).await;

    let mut deaf = node.socket().await;
    deaf.send(&framed(&encoded(12, &partition.fetch(0))).repeat(500)).await;
    for offset in 1..20 {
        node.append(&partition, &["served"]).await;
        assert_eq!(values(&node.fetch(&partition, offset).await), ["served"]);
    }

    assert!(node.peak_mebibytes() < 250, "{} MiB", node.peak_mebibytes());
    assert!(values(&deaf.reply::<FetchRequest>(12).await.sole())[0] == value);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_frame_of_countless_tiny_elements_is_refused_in_bounded_memory() {
    let node = Node::start().await;
    // Topics with empty names take two bytes each here, and some forty times that when decoded.
    let count = 20_000_000_u32;
    let topics = [&count.to_be_bytes()[..], &vec![0; 2 * count as usize]].concat();
    let mut socket = node.socket().await;
    socket.send(&framed(&[header(3, 1, None), topics].concat())).await;

    assert_eq!(socket.receive().await, None);
    assert!(node.peak_mebibytes() < 400, "{} MiB", node.peak_mebibytes());
    assert_eq!(node.cluster().await.brokers.len(), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_small_batch_that_expands_to_a_gibibyte_is_refused_in_bounded_memory() {
    let node = Node::start().await;
    let partition = node.new_partition().await;
    let mebibyte = compressed(Codec::Zstd, &[&"0".repeat(1 << 20)]);
    let bomb = with_body(&mebibyte, Codec::Zstd, &body(&mebibyte).repeat(1_024));
    let bomb = patched(&bomb, field::RECORD_COUNT, &1_024_i32.to_be_bytes());
    let bomb = patched(&bomb, field::LAST_OFFSET_DELTA, &1_023_i32.to_be_bytes());

    assert_eq!(node.produce(&partition, bomb).await, Err(InvalidRecord));
    assert!(node.peak_mebibytes() < 500, "{} MiB", node.peak_mebibytes());
    assert_eq!(node.produce(&partition, mebibyte).await, Ok(0));
}

#[tokio::test]
async fn the_limit_on_expansion_is_a_setting() {
    let node = Node::with("max.decompressed.batch.bytes", "10000").await;
    let (partition, value) = (node.new_partition().await, "x".repeat(4_000));
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let outcome = node.produce(&partition, compressed(codec, &[value.as_str(); 3])).await;
        assert_eq!(outcome, Err(InvalidRecord), "{codec:?}");
        node.produce(&partition, compressed(codec, &[value.as_str(); 2])).await.unwrap();
    }
}

#[tokio::test]
async fn the_brokers_limit_on_a_fetch_beats_the_clients() {
    let node = Node::with("fetch.max.bytes", "1024").await;
    let partition = node.new_partition().await;
    let (small, large) = ("x".repeat(400), "x".repeat(2_000));
    node.append(&partition, &[&small, &small, &small, &large, &small]).await;

    assert_eq!(batches(&node.fetch(&partition, 0).await).len(), 2);
    assert_eq!(values(&node.fetch(&partition, 3).await), [large]);
}

#[tokio::test]
async fn the_brokers_limit_on_a_page_of_partitions_beats_the_clients() {
    let node = Node::with("max.request.partition.size.limit", "2").await;
    let topic = TopicRequest::default().with_name(node.new_topic(3).await.name);
    let page = node.ask(&DescribeTopicPartitionsRequest::default().with_topics(vec![topic])).await;

    assert_eq!(only(page.topics).partitions.len(), 2);
    assert_eq!(page.next_cursor.unwrap().partition_index, 2);
}

#[tokio::test]
async fn a_full_session_cache_serves_newcomers_without_a_session_until_a_slot_is_free() {
    let node = Node::with("max.incremental.fetch.session.cache.slots", "1").await;
    let partition = node.new_partition().await;
    node.append(&partition, &["served"]).await;
    let (mut holder, _) = Session::open(&node, 18, partition.fetch(1)).await;

    let (declined, full) = Session::open(&node, 18, partition.fetch(0)).await;
    assert_eq!(declined.id, 0);
    assert_holds(&full, &[(0, &["served"])]);
    assert_holds(&holder.next(fetch([])).await, &[]);

    node.ask(&fetch([]).with_session_id(holder.id).with_session_epoch(-1)).await;
    assert_ne!(Session::open(&node, 18, partition.fetch(0)).await.0.id, 0);
}

#[tokio::test]
async fn sessions_can_be_turned_off() {
    let node = Node::with("max.incremental.fetch.session.cache.slots", "0").await;
    let (declined, full) = Session::open(&node, 18, node.new_partition().await.fetch(0)).await;
    assert_eq!(declined.id, 0);
    assert_holds(&full, &[(0, &[])]);
}

#[tokio::test]
async fn a_hundred_thousand_partitions_work_with_1024_open_files() {
    let node = Launch::new().max_open_files(1_024).start().await;
    let mut topics = Vec::new();
    for _ in 0..10 {
        let topic = node.new_topic(10_000).await;
        let partitions: Vec<_> = (0..10_000).map(|index| topic.partition(index)).collect();
        let request = produce(partitions.iter().map(|p| (p, batch(&[&p.index.to_string()]))));
        let answers = only(node.ask(&request).await.responses).partition_responses;
        assert_eq!(answers.iter().filter(|answer| answer.error_code == 0).count(), 10_000);
        topics.push(partitions);
    }

    let node = node.restart(Signal::KILL).await;

    for partitions in topics {
        let sample = partitions.iter().step_by(101);
        let read = values_by_partition(&node.ask(&fetch(sample.clone().map(|p| (p, 0)))).await);
        assert_eq!(read, sample.map(|p| (p.index, vec![p.index.to_string()])).collect::<Vec<_>>());
        assert_eq!(node.produce(&partitions[9_999], batch(&["more"])).await, Ok(1));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn records_that_were_written_one_by_one_take_no_more_memory_to_read_than_others() {
    let node = Node::with("log.sync.enable", "false").await;
    let partition = node.new_partition().await;
    for _ in 0..8_000 {
        node.append(&partition, &["alone in its round"]).await;
    }
    let node = node.restart(Signal::TERM).await;

    // Were each to keep the blocks that it was read in, they would take 64 MiB.
    let before = node.peak_mebibytes();
    assert_eq!(values(&node.fetch(&partition, 0).await).len(), 8_000);
    assert!(node.peak_mebibytes() < before + 30, "{before}, then {} MiB", node.peak_mebibytes());
}

#[tokio::test]
async fn paused_consumers_make_replies_smaller_and_hold_nobody_up() {
    let launch = Launch::new().set("socket.request.max.bytes", "2000000");
    let node = launch.set("queued.max.request.bytes", "16000000").start().await;
    let (partition, value) = (node.new_partition().await, "x".repeat(500_000));
    node.append(&partition, &[value.as_str(); 40]).await;

    let mut everything = partition.fetch(0).with_max_bytes(i32::MAX);
    everything.topics[0].partitions[0].partition_max_bytes = i32::MAX;
    let mut paused = Vec::new();
    for _ in 0..30 {
        let mut socket = node.socket().await;
        socket.send(&framed(&encoded(12, &everything)).repeat(10)).await;
        paused.push(socket);
    }

    let recompressed = node.new_partition_with(&[("compression.type", "lz4")]).await;
    node.append(&recompressed, &[&value]).await;
    assert!((1..40).contains(&values(&node.ask_at(12, &everything).await.sole()).len()));
    for mut socket in paused {
        assert!(!values(&socket.reply::<FetchRequest>(12).await.sole()).is_empty());
    }
}

#[tokio::test]
async fn connections_cannot_take_the_descriptors_that_the_log_needs() {
    let node = Launch::new().max_open_files(256).start().await;
    let partition = node.new_partition().await;
    let mut crowd = Vec::new();
    for _ in 0..300 {
        crowd.push(node.socket().await);
    }
    assert_eq!(crowd.pop().unwrap().receive().await, None);

    // Both a new topic and a clean stop write new files.
    node.append(&node.new_partition().await, &["served"]).await;
    node.append(&partition, &["kept"]).await;
    assert!(node.log().contains("limit on open files"), "{}", node.log());
    assert_eq!(node.restart(Signal::TERM).await.values(&partition).await, ["kept"]);
}

#[tokio::test]
async fn a_fetch_does_not_hold_up_the_request_behind_it_for_as_long_as_it_likes() {
    let node = Node::start().await;
    let endless = long_poll(node.new_partition().await.fetch(0)).with_max_wait_ms(i32::MAX);
    let mut socket = node.socket().await;
    socket
        .send(&[framed(&encoded(12, &endless)), framed(&encoded(3, &api_versions()))].concat())
        .await;

    assert!(values(&socket.reply::<FetchRequest>(12).await.sole()).is_empty());
    assert_eq!(socket.reply::<ApiVersionsRequest>(3).await.error_code, 0);
}
