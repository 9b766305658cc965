package chaos

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// producer is one goroutine of the load.
type producer struct {
	load *load
	name string
	rng  random

	records int
	// archived is a lower bound on each partition's end in the archive.
	archived extents
}

// connect returns a client that is idempotent and never gives up, so every record has a known outcome.
func (p *producer) connect(ctx context.Context, to partition) (*kgo.Client, error) {
	var options []kgo.Opt
	if to.Topic == p.load.topics.large {
		options = append(options, kgo.ProducerBatchMaxBytes(largeBatchBytes))
	}
	client, err := p.load.newClient(options...)
	if err != nil {
		return nil, err
	}
	// The client would fail its first records if a dead broker kept it from getting an id.
	err = waitUntil(ctx, "it has a producer id", func(ctx context.Context) error {
		_, _, err := client.ProducerID(ctx)
		return err
	})
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// produce writes to one partition until the load stops.
func (p *producer) produce(ctx context.Context, to partition) error {
	client, err := p.connect(ctx, to)
	if err != nil {
		return err
	}
	defer client.Close()
	for p.await(to) {
		p.load.sending[to].Lock()
		batch, err := p.send(ctx, client, to)
		p.load.sending[to].Unlock()
		if err != nil {
			return err
		}
		p.load.add(batch, committed, "")
	}
	return nil
}

// await paces the producer and holds it to the window. It reports whether to go on.
func (p *producer) await(to partition) bool {
	mean := pace
	if to.Topic == p.load.topics.large && p.records > 0 {
		mean = largePace
	}
	sleep(p.load.stopping, p.rng.between(0, 2*mean))
	p.waitForWindow(p.load.stopping, to)
	return p.load.stopping.Err() == nil
}

func (p *producer) waitForWindow(ctx context.Context, to partition) {
	full := func() bool { return !p.load.unbounded.Load() && p.load.end(to) >= p.archived[to].End+window }
	for ctx.Err() == nil && full() {
		if archive, err := p.load.monitor.recent(ctx); err == nil { // A lasting failure shows in the checks.
			p.archived = archive
		}
		if full() {
			sleep(ctx, listInterval)
		}
	}
}

// send produces a few records, or a large one, and returns them with their offsets.
func (p *producer) send(ctx context.Context, client *kgo.Client, to partition) (batch []record, err error) {
	count := 1 + p.rng.IntN(3)
	if to.Topic == p.load.topics.large {
		count = 1
	}
	var wire []*kgo.Record
	for range count {
		r := p.next(to)
		batch, wire = append(batch, r), append(wire, r.toKafka())
	}
	results := client.ProduceSync(ctx, wire...)
	for _, result := range results {
		for i := range batch {
			if wire[i] == result.Record && result.Err == nil {
				batch[i].Offset = result.Record.Offset
				p.load.acknowledge(batch[i], result.Record.Timestamp)
			}
		}
		err = errors.Join(err, result.Err)
	}
	return batch, err
}

// next draws keys from a range that slides, so that every stretch of a
// compacted log has both overwritten values and last ones.
func (p *producer) next(to partition) record {
	p.records++
	r := record{
		partition: to, ID: fmt.Sprintf("%s#%d", p.name, p.records), Offset: unacknowledged,
		Key: fmt.Sprint("key-", p.records/4+p.rng.IntN(20)),
	}
	switch {
	case to.Topic == p.load.topics.large:
		r.Value = new(p.rng.hex(largeValueBytes))
	case !p.load.topics.isCompacted(to.Topic) || p.rng.IntN(10) > 0: // The rest are tombstones.
		r.Value = new(p.rng.hex(valueBytes))
	}
	return r
}

func (r record) toKafka() *kgo.Record {
	wire := &kgo.Record{
		Topic: r.Topic, Partition: r.Index, Key: []byte(r.Key),
		Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(r.ID)}},
	}
	if r.Value != nil {
		wire.Value = []byte(*r.Value)
	}
	return wire
}
