// KafkaJS as a member of a group, as interop/README.md describes. Its one assignor is eager.

import { once } from "node:events";
import process from "node:process";
import kafkajs from "kafkajs";

const [address, groupId, name, topic, , sessionMs] = process.argv.slice(2);

/** @type {string[]} */
let owned = [];
let leaving = false;

/**
 * @param {string} event
 * @param {string[]} words
 */
function report(event, words) {
  if (words.length > 0) {
    process.stdout.write(`${name} ${event} ${words.join(" ")}\n`);
  }
}

// KafkaJS has no event before it lets go of its partitions, so the three ways there call this.
function release() {
  report("revoked", owned);
  owned = [];
}

/** @type {kafkajs.PartitionAssigner} */
function releaseBeforeEachJoin(context) {
  const assigner = kafkajs.PartitionAssigners.roundRobin(context);
  return {
    ...assigner,
    protocol(subscription) {
      release();
      return assigner.protocol(subscription);
    },
  };
}

/** @param {kafkajs.LogEntry} entry */
function logAndReleaseOnCrash({ log }) {
  process.stderr.write(`${JSON.stringify(log)}\n`);
  if (log.message.startsWith("Crash:")) {
    release();
  }
}

const consumer = new kafkajs.Kafka({
  brokers: [address],
  clientId: name,
  logCreator: () => logAndReleaseOnCrash,
  retry: { maxRetryTime: 500 },
}).consumer({
  groupId,
  partitionAssigners: [releaseBeforeEachJoin],
  sessionTimeout: Number(sessionMs),
  heartbeatInterval: 500,
  maxWaitTimeInMs: 500,
  retry: { maxRetryTime: 500 },
});

consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
  if (!leaving) {
    owned = (payload.memberAssignment[topic] ?? []).map((partition) => `${topic}:${partition}`);
    report("assigned", owned);
  }
});
consumer.on(consumer.events.COMMIT_OFFSETS, ({ payload }) => {
  const positions = payload.topics.flatMap(({ topic, partitions }) =>
    partitions.map(({ partition, offset }) => `${topic}:${partition}:${offset}`),
  );
  report("committed", positions);
});

await consumer.connect();
await consumer.subscribe({ topics: [topic], fromBeginning: true });
await consumer.run({
  eachBatchAutoResolve: false,
  async eachBatch({ batch, resolveOffset }) {
    if (owned.length > 0) {
      const positions = batch.messages.map(({ offset }) => `${topic}:${batch.partition}:${offset}`);
      report("read", positions);
      resolveOffset(batch.lastOffset());
    }
  },
});

await once(process.stdin.resume(), "end");
leaving = true;
release();
await consumer.disconnect();
// A connection that KafkaJS has replaced after an error may stay open, and keep Node running.
process.exit();
