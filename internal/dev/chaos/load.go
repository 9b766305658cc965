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
	// largePace is the same for the topic with large records.
	largePace = 45 * time.Second
)

// load is the producers of one scenario.
type load struct {
	ledger
	kafka   *testenv.Cluster
	topics  topics
	monitor *monitor
	// unbounded lifts the window.
	unbounded atomic.Bool
	// sending is locked while a partition's producer has a batch in flight. Transactions do not use it.
	sending map[partition]*sync.Mutex
	// transacting is read-locked while a transaction is open.
	transacting sync.RWMutex
	// extras counts the producers that faults have started.
	extras atomic.Int64

	stopping  context.Context
	stop      context.CancelFunc
	cancel    context.CancelFunc
	producers sync.WaitGroup
	failures  chan error
}

// start runs a producer for each partition. The transactions of a topic's two
// producers interleave on both of its partitions.
func (l *load) start(ctx context.Context, rng random) {
	ctx, l.cancel = context.WithCancel(ctx)
	l.stopping, l.stop = context.WithCancel(ctx)
	partitions := l.topics.partitions()
	l.failures, l.sending = make(chan error, len(partitions)), map[partition]*sync.Mutex{}
	for _, p := range partitions {
		l.sending[p] = new(sync.Mutex)
	}
	for _, p := range partitions {
		producer := &producer{load: l, name: p.String(), rng: newRandom(rng.Uint64())}
		run := producer.produce
		if l.topics.isTransactional(p.Topic) {
			run = producer.transact
		}
		l.producers.Go(func() {
			if err := run(ctx, p); err != nil {
				l.failures <- fmt.Errorf("producer %s: %w", producer.name, err)
			}
		})
	}
}

// pause stops a partition's producer between two batches.
func (l *load) pause(p partition) (resume func()) {
	l.sending[p].Lock()
	return l.sending[p].Unlock
}

// pauseTransactions stops the transactional producers between two transactions.
func (l *load) pauseTransactions() (resume func()) {
	l.transacting.Lock()
	return l.transacting.Unlock
}

// produceExtra writes at least count records with a new producer, and returns the offset after them.
func (l *load) produceExtra(ctx context.Context, rng random, to partition, count int, result outcome) (int64, error) {
	p := &producer{load: l, name: fmt.Sprint("extra-", l.extras.Add(1)), rng: rng}
	client, err := p.connect(ctx, to)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var end int64
	for p.records < count {
		p.waitForWindow(ctx, to)
		batch, err := p.send(ctx, client, to)
		if err != nil {
			return 0, fmt.Errorf("producer %s: %w", p.name, err)
		}
		l.add(batch, result, "")
		end = batch[len(batch)-1].Offset + 1
	}
	return end, nil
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
	defer time.AfterFunc(waitTimeout, l.cancel).Stop()
	l.producers.Wait()
	return l.failed()
}

func (l *load) close() {
	l.cancel()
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
