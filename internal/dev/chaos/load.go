package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	idHeader = "id"
	// pace is the mean pause of a producer between two batches.
	pace = 300 * time.Millisecond
)

// load is the producers of one trial.
type load struct {
	ledger
	kafka *testenv.Cluster
	watch *watch
	// unbounded lifts the window.
	unbounded atomic.Bool

	stopping  context.Context
	stop      context.CancelFunc
	abandon   context.CancelFunc
	producers sync.WaitGroup
	failures  chan error
}

// start runs a producer for each plain or compacted partition, and two whose
// transactions interleave on both partitions of their topic.
func (l *load) start(ctx context.Context, t topics, d dice) {
	ctx, l.abandon = context.WithCancel(ctx)
	l.stopping, l.stop = context.WithCancel(ctx)
	l.failures = make(chan error, len(t.partitions()))
	for _, p := range t.partitions() {
		producer := &producer{load: l, name: p.String(), dice: newDice(d.Uint64()), tombstones: p.Topic == t.compacted}
		run := producer.produce
		if p.Topic == t.transactional {
			run = producer.transact
		}
		l.producers.Go(func() {
			if err := run(ctx, p); err != nil {
				l.failures <- fmt.Errorf("producer %s: %w", producer.name, err)
			}
		})
	}
}

// failed returns the errors that have ended producers since the last call.
func (l *load) failed() (err error) {
	for len(l.failures) > 0 {
		err = errors.Join(err, <-l.failures)
	}
	return err
}

// finish lets each producer complete its batch or transaction.
func (l *load) finish() error {
	l.stop()
	defer time.AfterFunc(patience, l.abandon).Stop()
	l.producers.Wait()
	return l.failed()
}

func (l *load) close() {
	l.abandon()
	l.producers.Wait()
}

func (l *load) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(l.kafka.ClientOptions(append(more,
		kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected(), kgo.ProducerLinger(0),
		kgo.RetryBackoffFn(func(int) time.Duration { return pollInterval }),
	)...)...)
}

// acknowledged returns how far each partition reaches now.
func (l *load) acknowledged(partitions []partition) map[partition]int64 {
	ends := map[partition]int64{}
	for _, p := range partitions {
		ends[p] = l.end(p)
	}
	return ends
}
