// Command crash is the producer and the consumer of `cargo xtask crash`. Both ride out the
// broker's restarts, and end on any error that franz-go does not retry.
//
//	crash produce ADDRESS TOPIC PARTITIONS
//	crash consume ADDRESS TOPIC
//
// The producer sends numbered records to the partitions in turn, as many as each line of its input
// asks for. The consumer reads from the start. For each record that is acknowledged or read, they
// print PARTITION OFFSET NUMBER CHECKSUM TIMESTAMP. The producer also prints "interrupted" for each
// request that the broker left unanswered.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Room for a burst, so that printing does not hold up the load.
var lines = make(chan string, 1<<16)

func main() {
	go printLines()
	if os.Args[1] == "consume" {
		consume(os.Args[3])
	}
	partitions, err := strconv.ParseUint(os.Args[4], 10, 31)
	check(err)
	produce(os.Args[3], partitions)
}

func produce(topic string, partitions uint64) {
	client := connect(
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// By default a gap in the sequence is papered over with a new producer epoch.
		kgo.StopProducerOnDataLossDetected(),
		kgo.UnknownTopicRetries(-1),
		// Many small requests keep several in flight at any moment.
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(8<<10),
		kgo.WithHooks(interruptions{}),
	)
	random := rand.NewChaCha8([32]byte{})
	var number, count uint64
	for {
		_, err := fmt.Scanln(&count)
		if err == io.EOF {
			return
		}
		check(err)
		for end := number + count; number < end; number++ {
			value := make([]byte, random.Uint64()%400)
			random.Read(value)
			key := binary.BigEndian.AppendUint64(nil, number)
			record := &kgo.Record{Partition: int32(number % partitions), Key: key, Value: value}
			client.Produce(context.Background(), record, func(record *kgo.Record, err error) {
				check(err)
				report(record)
			})
		}
	}
}

func consume(topic string) {
	client := connect(kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))
	for {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		fetches.EachRecord(report)
	}
}

func connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(os.Args[2]),
		// Come back as soon as the broker does, however long that takes.
		kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.RequestRetries(1<<30),
		kgo.RetryTimeout(0),
	)...)
	check(err)
	return client
}

type interruptions struct{}

func (interruptions) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, request kgo.BrokerE2E) {
	if key == kmsg.Produce.Int16() && request.ReadErr != nil {
		lines <- "interrupted\n"
	}
}

func report(record *kgo.Record) {
	lines <- fmt.Sprintln(record.Partition, record.Offset, binary.BigEndian.Uint64(record.Key),
		crc32.ChecksumIEEE(record.Value), record.Timestamp.UnixMilli())
}

func printLines() {
	output := bufio.NewWriter(os.Stdout)
	for line := range lines {
		output.WriteString(line)
		if len(lines) == 0 {
			check(output.Flush())
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
