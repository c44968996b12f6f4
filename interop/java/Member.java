import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Kafka's Java client as a member of a group, as interop/README.md describes. */
final class Member implements ConsumerRebalanceListener {
    private static final String LEAVE = "leave";
    private static String name;

    private final KafkaConsumer<byte[], byte[]> consumer;
    private final String commitStyle;

    private Member(Map<String, Object> settings, String commitStyle) {
        consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        this.commitStyle = commitStyle;
    }

    public static void main(String[] arguments) throws InterruptedException {
        name = arguments[2];
        var options = Stream.of(arguments)
                .skip(6)
                .map(option -> option.split("=", 2))
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
        var commitStyle = Objects.requireNonNullElse(options.remove("commit"), "sync");
        var subscriptionStyle = Objects.requireNonNullElse(options.remove("subscribe"), "name");

        var settings = protocolSettings(arguments[4], arguments[5]);
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("group.id", arguments[1]);
        settings.put("client.id", name);
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", commitStyle.equals("auto"));
        settings.put("interceptor.classes", CommitReporter.class.getName());
        settings.putAll(options);

        var member = new Member(settings, commitStyle);
        member.subscribe(subscriptionStyle, arguments[3]);
        member.run(commands());
    }

    private static Map<String, Object> protocolSettings(String protocol, String sessionMs) {
        if (protocol.equals("consumer")) {
            return new HashMap<>(Map.of("group.protocol", "consumer"));
        }
        var assignor = protocol.equals("eager") ? RangeAssignor.class : CooperativeStickyAssignor.class;
        return new HashMap<>(Map.of(
                "group.protocol", "classic",
                "partition.assignment.strategy", assignor.getName(),
                "session.timeout.ms", sessionMs,
                "heartbeat.interval.ms", 500));
    }

    private static BlockingQueue<String> commands() {
        var commands = new LinkedBlockingQueue<String>();
        var reader = new Thread(() -> {
            new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(commands::add);
            commands.add(LEAVE);
        });
        reader.setDaemon(true);
        reader.start();
        return commands;
    }

    private void subscribe(String style, String topic) {
        switch (style) {
            case "name" -> consumer.subscribe(List.of(topic), this);
            case "client-regex" -> consumer.subscribe(Pattern.compile(topic), this);
            case "broker-regex" -> consumer.subscribe(new SubscriptionPattern(topic), this);
            case "by-hand" -> {
                consumer.assign(consumer.partitionsFor(topic).stream()
                        .map(info -> new TopicPartition(topic, info.partition()))
                        .toList());
                onPartitionsAssigned(consumer.assignment());
            }
            default -> throw new IllegalArgumentException("unknown way to subscribe: " + style);
        }
    }

    private void run(BlockingQueue<String> commands) throws InterruptedException {
        for (String command; !LEAVE.equals(command = commands.poll()); ) {
            var records = consumer.poll(Duration.ofMillis(200));
            report("read", StreamSupport.stream(records.spliterator(), false)
                    .map(record -> record.topic() + ":" + record.partition() + ":" + record.offset()));
            if ("stall".equals(command)) {
                report("stalled", words(consumer.assignment()));
                commands.take();
                commit(records);
            } else if (!records.isEmpty()) {
                commit(records);
            }
        }
        consumer.close();
    }

    private void commit(ConsumerRecords<byte[], byte[]> records) {
        try {
            switch (commitStyle) {
                case "auto" -> {}
                case "sync" -> consumer.commitSync();
                case "async" -> consumer.commitAsync();
                case "per-partition" -> records.nextOffsets()
                        .forEach((partition, offset) -> consumer.commitSync(Map.of(partition, offset)));
                default -> throw new IllegalArgumentException("unknown way to commit: " + commitStyle);
            }
        } catch (KafkaException failure) {
            report("refused", Stream.of(failure.getClass().getSimpleName()));
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report("assigned", words(partitions));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report("revoked", words(partitions));
    }

    private static Stream<String> words(Collection<TopicPartition> partitions) {
        return partitions.stream().map(Member::word);
    }

    private static String word(TopicPartition partition) {
        return partition.topic() + ":" + partition.partition();
    }

    private static void report(String event, Stream<String> words) {
        var rest = words.collect(Collectors.joining(" "));
        if (!rest.isEmpty()) {
            System.out.writeBytes((name + " " + event + " " + rest + "\n").getBytes(UTF_8));
        }
    }

    /** Only an interceptor hears of the automatic commits too. */
    public static final class CommitReporter implements ConsumerInterceptor<byte[], byte[]> {
        @Override
        public void onCommit(Map<TopicPartition, OffsetAndMetadata> offsets) {
            report("committed", offsets.entrySet().stream().map(e -> word(e.getKey()) + ":" + e.getValue().offset()));
        }

        @Override
        public ConsumerRecords<byte[], byte[]> onConsume(ConsumerRecords<byte[], byte[]> records) {
            return records;
        }

        @Override
        public void configure(Map<String, ?> settings) {}

        @Override
        public void close() {}
    }
}
