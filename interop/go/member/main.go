// Command member is franz-go or sarama as a member of a group, as interop/README.md describes.
// The library's name comes before the other arguments.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	retryPause        = 250 * time.Millisecond
)

type member struct {
	address, group, name, topic, protocol string
	session                               time.Duration
}

// Each consumes until its context ends, and then leaves the group.
var libraries = map[string]func(context.Context, member) error{
	"franz-go": runFranz,
	"sarama":   runSarama,
}

func main() {
	run, arguments := libraries[os.Args[1]], os.Args[2:]
	session, err := time.ParseDuration(arguments[5] + "ms")
	if err != nil {
		log.Fatal(err)
	}
	ctx, leave := context.WithCancel(context.Background())
	go func() {
		defer leave()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	m := member{arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], session}
	if err := run(ctx, m); err != nil {
		log.Fatal(err)
	}
}

func (m member) report(event string, words ...string) {
	if len(words) > 0 {
		fmt.Println(m.name, event, strings.Join(words, " "))
	}
}

func (m member) reportPartitions(event string, topics map[string][]int32) {
	var words []string
	for topic, partitions := range topics {
		for _, partition := range partitions {
			words = append(words, fmt.Sprintf("%s:%d", topic, partition))
		}
	}
	m.report(event, words...)
}

func position(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%s:%d:%d", topic, partition, offset)
}
