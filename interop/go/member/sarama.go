package main

import (
	"context"
	"log"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// runSarama uses the library's default assignor, which is eager.
func runSarama(ctx context.Context, m member) error {
	config := sarama.NewConfig()
	config.ClientID = m.name
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Retry.Backoff = retryPause
	config.Consumer.Group.Session.Timeout = m.session
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Group.Rebalance.Retry.Backoff = retryPause

	admin, err := sarama.NewClusterAdmin([]string{m.address}, config)
	if err != nil {
		return err
	}
	defer admin.Close()
	group, err := sarama.NewConsumerGroup([]string{m.address}, m.group, config)
	if err != nil {
		return err
	}
	handler := &saramaHandler{member: m, admin: admin}
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{m.topic}, handler); err != nil {
			log.Print(err)
			time.Sleep(retryPause)
		}
	}
	return group.Close()
}

type saramaHandler struct {
	member
	admin sarama.ClusterAdmin
	// A commit covers every claim, so two at once could overtake each other.
	committing sync.Mutex
}

func (h *saramaHandler) Setup(session sarama.ConsumerGroupSession) error {
	h.reportPartitions("assigned", session.Claims())
	return nil
}

func (h *saramaHandler) Cleanup(session sarama.ConsumerGroupSession) error {
	h.reportPartitions("revoked", session.Claims())
	return nil
}

func (h *saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for {
		select {
		case <-session.Context().Done():
			return nil
		case message, open := <-claim.Messages():
			if !open {
				return nil
			}
			h.report("read", position(message.Topic, message.Partition, message.Offset))
			session.MarkMessage(message, "")
			if len(claim.Messages()) == 0 {
				h.commit(session, claim.Partition())
			}
		}
	}
}

// Commit does not say whether it succeeded, so this reports what the broker then has.
func (h *saramaHandler) commit(session sarama.ConsumerGroupSession, partition int32) {
	h.committing.Lock()
	defer h.committing.Unlock()
	if session.Context().Err() != nil {
		return
	}
	session.Commit()
	offsets, err := h.admin.ListConsumerGroupOffsets(h.group, map[string][]int32{h.topic: {partition}})
	if err != nil {
		log.Print(err)
	} else if found := offsets.GetBlock(h.topic, partition); found != nil && found.Offset >= 0 {
		h.report("committed", position(h.topic, partition, found.Offset))
	}
}
