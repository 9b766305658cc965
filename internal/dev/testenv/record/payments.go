package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

type outcome int

const (
	stayOpen outcome = iota
	commit
	abort
)

// A turn is one producer writing batches of ten records, then perhaps ending its transaction.
type turn struct {
	producer int
	batches  int
	then     outcome
}

// writePayments interleaves the transactions of two producers.
func writePayments(ctx context.Context, c *testenv.Cluster) error {
	if err := createTopic(ctx, c, "payments", 1); err != nil {
		return err
	}
	p := payments{cluster: c}
	for i := range p.producers {
		client, err := newProducer(c, kgo.TransactionalID(fmt.Sprint("till-", i)), kgo.TransactionTimeout(10*time.Minute))
		if err != nil {
			return err
		}
		defer client.Close()
		p.producers[i] = client
	}
	for _, t := range []turn{
		{0, 2, commit},
		{1, 2, abort},
		{0, 2, stayOpen}, // Aborted two segments later, around the other's transactions.
		{1, 9, commit},
		{1, 10, abort},
		{0, 1, abort},
		{1, 11, commit},
		{0, 2, stayOpen}, // Never ended.
		{1, 2, commit},
	} {
		if err := p.take(ctx, t); err != nil {
			return fmt.Errorf("payments at offset %d: %w", p.end, err)
		}
	}
	return nil
}

type payments struct {
	cluster   *testenv.Cluster
	producers [2]*kgo.Client
	open      [2]bool
	end       int
}

func (p *payments) take(ctx context.Context, t turn) error {
	client := p.producers[t.producer]
	if !p.open[t.producer] {
		if err := client.BeginTransaction(); err != nil {
			return err
		}
	}
	for range t.batches {
		records := make([]*kgo.Record, 10)
		for i := range records {
			records[i] = newRecord("payments", 0, p.end)
			p.end++
		}
		if err := sendBatch(ctx, client, records); err != nil {
			return err
		}
	}
	if p.open[t.producer] = t.then == stayOpen; t.then == stayOpen {
		return nil
	}
	if err := client.EndTransaction(ctx, t.then == commit); err != nil {
		return err
	}
	// The broker writes the marker after it answers. Waiting fixes its offset.
	p.end++
	return waitFor(ctx, "a marker", func() bool {
		ends, err := p.cluster.Admin.ListEndOffsets(ctx, "payments")
		return err == nil && ends["payments"][0].Offset == int64(p.end)
	})
}
