package main

import (
	"context"
	"log"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var franzProtocols = map[string]kgo.Opt{
	"eager":       kgo.Balancers(kgo.RangeBalancer()),
	"cooperative": kgo.Balancers(kgo.CooperativeStickyBalancer()),
	"consumer":    kgo.ServerSideBalancer(),
}

func runFranz(ctx context.Context, m member) error {
	reporter := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
			m.reportPartitions(event, topics)
		}
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(m.address),
		kgo.ClientID(m.name),
		kgo.ConsumerGroup(m.group),
		kgo.ConsumeTopics(m.topic),
		franzProtocols[m.protocol],
		kgo.SessionTimeout(m.session),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.MetadataMinAge(retryPause),
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(reporter("assigned")),
		kgo.OnPartitionsRevoked(reporter("revoked")),
		kgo.OnPartitionsLost(reporter("revoked")),
	)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()

	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		records := fetches.Records()
		var read, next []string
		for _, record := range records {
			read = append(read, position(record.Topic, record.Partition, record.Offset))
			next = append(next, position(record.Topic, record.Partition, record.Offset+1))
		}
		m.report("read", read...)
		if err := client.CommitRecords(context.WithoutCancel(ctx), records...); err != nil {
			m.report("refused", strconv.Quote(err.Error()))
		} else {
			m.report("committed", next...)
		}
		client.AllowRebalance()
	}
	return nil
}
