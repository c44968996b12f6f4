package main

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func parse(word string) *kgo.Record {
	fields := strings.Split(word, ":")
	record := &kgo.Record{
		Partition: int32(number(fields[0])),
		Timestamp: time.UnixMilli(number(fields[1])),
		Key:       fromHex(fields[2]),
		Value:     fromHex(fields[3]),
	}
	for i := 4; i < len(fields); i += 2 {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: fields[i], Value: fromHex(fields[i+1])})
	}
	return record
}

func format(record *kgo.Record) string {
	clock := "create"
	if record.Attrs.TimestampType() == 1 {
		clock = "append"
	}
	word := fmt.Sprintf("%d:%s:%d:%d:%s:%s", record.Offset, clock, record.Partition,
		record.Timestamp.UnixMilli(), toHex(record.Key), toHex(record.Value))
	for _, header := range record.Headers {
		word += ":" + header.Key + ":" + toHex(header.Value)
	}
	return word
}

func fromHex(field string) []byte {
	if field == "-" {
		return nil
	}
	return must(hex.DecodeString(field))
}

func toHex(bytes []byte) string {
	if bytes == nil {
		return "-"
	}
	return hex.EncodeToString(bytes)
}

func ids(nodes []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(nodes), "[]"), " ", ",")
}

func number(word string) int64 {
	return must(strconv.ParseInt(word, 10, 64))
}

// must is for errors that only a mistake in the test can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
