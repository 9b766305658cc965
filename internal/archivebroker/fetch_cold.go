package archivebroker

import (
	"bytes"
	"context"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// coldReads adds the broker's own rules to the reads that wait for the store.
type coldReads struct {
	*archive.ColdReads[want, outcome]
}

func newColdReads() coldReads { return coldReads{archive.NewColdReads[want, outcome]()} }

func (c coldReads) start(ctx context.Context, w want, read func(context.Context) outcome) {
	c.Start(ctx, w, func(ctx context.Context) outcome {
		o := read(ctx)
		o.Batches = bytes.Clone(o.Batches) // a part would keep its whole block in memory
		return o
	})
}

// keep forgets what a new fetch does not want. It also forgets answers about a
// partition's end, such as "out of range", which may no longer be true. One about
// its start stays: beside a busy partition, no fetch waits long enough for another.
func (c coldReads) keep(wanted map[topicPartition]want) {
	c.Keep(func(w want) bool {
		o, done := c.Result(w)
		aboutTheEnd := done && len(o.Batches) == 0 && !failed(o.err) && w.offset >= o.Start
		return wanted[w.topicPartition] == w && !aboutTheEnd
	})
}
