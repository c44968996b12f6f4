import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Kafka's Java client behind the commands of interop/README.md. */
final class Driver {
    private final Map<String, Object> connection;
    private final Admin admin;

    private Driver(String address) {
        connection = Map.of("bootstrap.servers", address);
        admin = Admin.create(connection);
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        var driver = new Driver(arguments[0]);
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println("ok " + String.join(" ", driver.run(List.of(line.split(" ")))));
            } catch (ExecutionException | KafkaException failure) {
                var message = failure.toString().replace('\n', ' ');
                System.out.println("error " + Errors.forException(failure).code() + " " + message);
            }
        }
        driver.admin.close();
    }

    private List<String> run(List<String> words) throws ExecutionException, InterruptedException {
        var topic = words.get(1);
        var rest = words.subList(2, words.size());
        return switch (words.get(0)) {
            case "create" -> create(topic, Integer.parseInt(rest.get(0)), rest.subList(1, rest.size()));
            case "describe" -> describe(topic);
            case "config" -> config(topic, rest.get(0));
            case "delete" -> delete(topic);
            case "produce" -> produce(topic, rest.get(0), rest.get(1), rest.subList(2, rest.size()));
            case "consume" -> consume(
                    partition(topic, rest.get(0)), Long.parseLong(rest.get(1)), Integer.parseInt(rest.get(2)));
            case "offset" -> List.of(Long.toString(offset(partition(topic, rest.get(0)), rest.get(1))));
            default -> throw new IllegalArgumentException("unknown command " + words.get(0));
        };
    }

    private List<String> create(String topic, int partitions, List<String> settings)
            throws ExecutionException, InterruptedException {
        var configs = settings.stream()
                .map(setting -> setting.split("=", 2))
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
        admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1).configs(configs))).all().get();
        return List.of();
    }

    private List<String> describe(String topic) throws ExecutionException, InterruptedException {
        return admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions().stream()
                .map(p -> p.partition() + ":" + p.leader().id() + ":" + ids(p.replicas()) + ":" + ids(p.isr()))
                .toList();
    }

    private List<String> config(String topic, String key) throws ExecutionException, InterruptedException {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        return List.of(admin.describeConfigs(List.of(resource)).all().get().get(resource).get(key).value());
    }

    private List<String> delete(String topic) throws ExecutionException, InterruptedException {
        admin.deleteTopics(List.of(topic)).all().get();
        return List.of();
    }

    private List<String> produce(String topic, String acks, String codec, List<String> records)
            throws ExecutionException, InterruptedException {
        var idempotent = acks.equals("idempotent");
        var settings = new HashMap<>(connection);
        settings.put("acks", idempotent ? "all" : acks);
        settings.put("enable.idempotence", idempotent);
        settings.put("compression.type", codec);

        var sent = new ArrayList<Future<RecordMetadata>>();
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            records.forEach(record -> sent.add(producer.send(parse(topic, record))));
        }
        var answer = new ArrayList<String>();
        for (var receipt : sent) {
            answer.add(receipt.get().offset() + ":" + receipt.get().timestamp());
        }
        return answer;
    }

    private List<String> consume(TopicPartition partition, long offset, int count) {
        try (var consumer = consumer()) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, offset);
            var answer = new ArrayList<String>();
            while (answer.size() < count) {
                consumer.poll(Duration.ofSeconds(1)).forEach(record -> answer.add(format(record)));
            }
            return answer.subList(0, count);
        }
    }

    private long offset(TopicPartition partition, String when) {
        try (var consumer = consumer()) {
            return switch (when) {
                case "earliest" -> consumer.beginningOffsets(List.of(partition)).get(partition);
                case "latest" -> consumer.endOffsets(List.of(partition)).get(partition);
                default -> {
                    var found = consumer.offsetsForTimes(Map.of(partition, Long.parseLong(when))).get(partition);
                    yield found == null ? -1 : found.offset();
                }
            };
        }
    }

    private KafkaConsumer<byte[], byte[]> consumer() {
        var settings = new HashMap<>(connection);
        settings.put("auto.offset.reset", "none");
        // Closing waits for the fetch that is under way.
        settings.put("fetch.max.wait.ms", 10);
        return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private static TopicPartition partition(String topic, String index) {
        return new TopicPartition(topic, Integer.parseInt(index));
    }

    private static String ids(List<Node> nodes) {
        return nodes.stream().map(Node::idString).collect(Collectors.joining(","));
    }

    private static ProducerRecord<byte[], byte[]> parse(String topic, String word) {
        var fields = word.split(":", -1);
        var record = new ProducerRecord<>(
                topic, Integer.valueOf(fields[0]), Long.valueOf(fields[1]), unhex(fields[2]), unhex(fields[3]));
        for (int i = 4; i < fields.length; i += 2) {
            record.headers().add(fields[i], unhex(fields[i + 1]));
        }
        return record;
    }

    private static String format(ConsumerRecord<byte[], byte[]> record) {
        var clock = record.timestampType() == TimestampType.LOG_APPEND_TIME ? "append" : "create";
        var word = new StringBuilder(record.offset() + ":" + clock + ":" + record.partition());
        word.append(":" + record.timestamp() + ":" + hex(record.key()) + ":" + hex(record.value()));
        record.headers().forEach(header -> word.append(":" + header.key() + ":" + hex(header.value())));
        return word.toString();
    }

    private static byte[] unhex(String field) {
        return field.equals("-") ? null : HexFormat.of().parseHex(field);
    }

    private static String hex(byte[] bytes) {
        return bytes == null ? "-" : HexFormat.of().formatHex(bytes);
    }
}
