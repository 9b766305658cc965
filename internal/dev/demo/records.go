package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	recordCount = 10_000
	valueSize   = 1000
)

// value differs for each offset, so that a record out of place shows.
func value(offset int64) []byte {
	return fmt.Appendf(nil, "%-*s", valueSize, fmt.Sprintf(`{"order":%d}`, offset))
}

func produce(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	// With records in flight the client outwaits its context, unless it is closed.
	defer context.AfterFunc(ctx, client.Close)()
	records := make([]*kgo.Record, recordCount)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: value(int64(i))}
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	return nil
}

// checkRecords returns an error unless records are what produce sent, and nothing else.
func checkRecords(records []consumed, first, end int64) error {
	if int64(len(records)) != end-first {
		return fmt.Errorf("%d records were read instead of %d", len(records), end-first)
	}
	for i, record := range records {
		if record.Offset != first+int64(i) || record.Value != string(value(record.Offset)) {
			return fmt.Errorf("record %d is not the one that was produced", i)
		}
	}
	return nil
}
