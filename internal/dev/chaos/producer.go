package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// producer is one goroutine of the load.
type producer struct {
	*load
	name       string
	dice       dice
	tombstones bool

	records int
	// archived is a lower bound on each partition's end in the archive.
	archived extents
}

// produce writes to one partition. Its client is idempotent and never gives up,
// so every record has a known fate.
func (p *producer) produce(ctx context.Context, to partition) error {
	client, err := p.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	// The client would fail its first records if a dead broker kept it from getting an id.
	err = until(ctx, "it has a producer id", func(ctx context.Context) error {
		_, _, err := client.ProducerID(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for p.await(to) {
		batch, err := p.send(ctx, client, to)
		if err != nil {
			return err
		}
		p.settle(batch, committed, "")
	}
	return nil
}

// await paces the producer and holds it to the window. It reports whether to go on.
func (p *producer) await(to partition) bool {
	sleep(p.stopping, p.dice.between(0, 2*pace))
	full := func() bool { return !p.unbounded.Load() && p.end(to) >= p.archived[to].End+window }
	for p.stopping.Err() == nil && full() {
		if archive, err := p.watch.recent(p.stopping); err == nil { // A lasting failure shows in the checks.
			p.archived = archive
		}
		if full() {
			sleep(p.stopping, listInterval)
		}
	}
	return p.stopping.Err() == nil
}

// send produces a few records, and returns them with their offsets.
func (p *producer) send(ctx context.Context, client *kgo.Client, to partition) (batch []record, err error) {
	var wire []*kgo.Record
	for range 1 + p.dice.IntN(3) {
		r := p.next(to)
		batch, wire = append(batch, r), append(wire, r.onTheWire())
	}
	results := client.ProduceSync(ctx, wire...)
	for _, result := range results {
		for i := range batch {
			if wire[i] == result.Record && result.Err == nil {
				batch[i].Offset = result.Record.Offset
				p.acknowledge(batch[i])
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
		Key: fmt.Sprint("key-", p.records/4+p.dice.IntN(20)),
	}
	if !p.tombstones || p.dice.IntN(10) > 0 {
		r.Value = new(strings.Repeat(fmt.Sprintf("%016x", p.dice.Uint64()), valueBytes/16))
	}
	return r
}

func (r record) onTheWire() *kgo.Record {
	wire := &kgo.Record{Topic: r.Topic, Partition: r.Index, Key: []byte(r.Key), Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(r.ID)}}}
	if r.Value != nil {
		wire.Value = []byte(*r.Value)
	}
	return wire
}
