// Command client puts franz-go behind the commands of interop/README.md.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var acknowledgements = map[string][]kgo.Opt{
	"0":          {kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()},
	"1":          {kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
	"all":        {kgo.RequiredAcks(kgo.AllISRAcks()), kgo.DisableIdempotentWrite()},
	"idempotent": {kgo.RequiredAcks(kgo.AllISRAcks())},
}

func main() {
	input := bufio.NewScanner(os.Stdin)
	input.Buffer(nil, 1<<30)
	for input.Scan() {
		words := strings.Fields(input.Text())
		answer, err := run(context.Background(), words[0], words[1], words[2:])
		if err == nil {
			fmt.Println("ok", strings.Join(answer, " "))
			continue
		}
		refusal := kerr.UnknownServerError
		errors.As(err, &refusal)
		fmt.Printf("error %d %q\n", refusal.Code, err)
	}
}

func run(ctx context.Context, command, topic string, rest []string) ([]string, error) {
	switch command {
	case "produce":
		return produce(ctx, topic, rest[0], rest[1], rest[2:])
	case "consume":
		return consume(ctx, topic, int32(number(rest[0])), number(rest[1]), int(number(rest[2])))
	}

	// A new client has no cached metadata to answer from.
	admin := kadm.NewClient(connect())
	defer admin.Close()
	switch command {
	case "create":
		return nil, create(ctx, admin, topic, int32(number(rest[0])), rest[1:])
	case "describe":
		return describe(ctx, admin, topic)
	case "config":
		return config(ctx, admin, topic, rest[0])
	case "delete":
		_, err := admin.DeleteTopic(ctx, topic)
		return nil, err
	case "offset":
		return offset(ctx, admin, topic, int32(number(rest[0])), rest[1])
	case "committed":
		return committed(ctx, admin, topic, rest[0])
	}
	return nil, fmt.Errorf("unknown command %s", command)
}

func connect(options ...kgo.Opt) *kgo.Client {
	common := []kgo.Opt{kgo.SeedBrokers(os.Args[1]), kgo.MetadataMinAge(50 * time.Millisecond)}
	return must(kgo.NewClient(append(common, options...)...))
}

func create(ctx context.Context, admin *kadm.Client, topic string, partitions int32, settings []string) error {
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := admin.CreateTopic(ctx, partitions, 1, configs, topic)
	return err
}

func describe(ctx context.Context, admin *kadm.Client, topic string) ([]string, error) {
	topics, err := admin.ListTopics(ctx, topic)
	var answer []string
	for _, p := range topics[topic].Partitions {
		answer = append(answer, fmt.Sprintf("%d:%d:%s:%s", p.Partition, p.Leader, ids(p.Replicas), ids(p.ISR)))
	}
	return answer, errors.Join(err, topics.Error())
}

func config(ctx context.Context, admin *kadm.Client, topic, key string) ([]string, error) {
	resources, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	for _, entry := range resources[0].Configs {
		if entry.Key == key {
			return []string{entry.MaybeValue()}, nil
		}
	}
	return nil, resources[0].Err
}

func produce(ctx context.Context, topic, acks, codec string, words []string) ([]string, error) {
	client := connect(append(acknowledgements[acks],
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[codec]))...)
	defer client.Close()

	var records []*kgo.Record
	for _, word := range words {
		records = append(records, parse(word))
	}
	err := client.ProduceSync(ctx, records...).FirstErr()
	var answer []string
	for _, record := range records {
		answer = append(answer, fmt.Sprintf("%d:%d", record.Offset, record.Timestamp.UnixMilli()))
	}
	return answer, err
}

func consume(ctx context.Context, topic string, partition int32, offset int64, count int) ([]string, error) {
	start := map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(offset)}}
	client := connect(kgo.ConsumePartitions(start), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	defer client.Close()

	var answer []string
	for len(answer) < count {
		fetches := client.PollRecords(ctx, count-len(answer))
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		fetches.EachRecord(func(record *kgo.Record) { answer = append(answer, format(record)) })
	}
	return answer, nil
}

func offset(ctx context.Context, admin *kadm.Client, topic string, partition int32, when string) ([]string, error) {
	var listed kadm.ListedOffsets
	var err error
	switch when {
	case "earliest":
		listed, err = admin.ListStartOffsets(ctx, topic)
	case "latest":
		listed, err = admin.ListEndOffsets(ctx, topic)
	default:
		listed, err = admin.ListOffsetsAfterMilli(ctx, number(when), topic)
	}
	found, ok := listed.Lookup(topic, partition)
	if !ok {
		return nil, errors.Join(err, kerr.UnknownTopicOrPartition)
	}
	// Where no record is late enough, kadm goes on to ask for the end, which has no timestamp.
	if when != "earliest" && when != "latest" && found.Timestamp < 0 {
		found.Offset = -1
	}
	return []string{fmt.Sprint(found.Offset)}, errors.Join(err, listed.Error())
}

func committed(ctx context.Context, admin *kadm.Client, topic, group string) ([]string, error) {
	offsets, err := admin.FetchOffsets(ctx, group)
	var answer []string
	for partition, found := range offsets[topic] {
		answer = append(answer, fmt.Sprintf("%d:%d", partition, found.At))
	}
	return answer, errors.Join(err, offsets.Error())
}
