package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// storeReaders is how many partitions or topics are read from the store at once.
	storeReaders = 16
	// storeTimeout bounds each step that reads the store. A request is not sent once
	// its batch is older than proofLifetime, which leaves room for all three.
	storeTimeout  = 30 * time.Second
	proofLifetime = 2 * time.Minute
	// leadershipLifetime is how long after the question a broker's word that it leads is acted on.
	leadershipLifetime = 3 * time.Second
)

var (
	errNotArchived  = errors.New("the archive does not have these segments yet")
	errLogStartFell = errors.New("the log start is lower than it was")
	errNoResult     = errors.New("the answer leaves out the partition")
	errNoDelete     = errors.New("the agent needs Delete on the topic")
)

// batch is the moves that share one request to one broker.
type batch struct {
	archive   *manifest.Archive
	broker    Broker
	retention func(topic string) Retention
	metrics   *metrics
	moves     []*move
}

// run moves the log starts as far as is due and safe.
func (b batch) run(ctx context.Context) {
	proofsExpire := time.Now().Add(proofLifetime)

	// 1. Find the segments that the local retention no longer keeps.
	b.findDue(ctx)

	// 2. Prove from the store that the archive has them, and that its policy keeps them.
	b.checkCatalog(ctx, readOnly)
	inParallel(ctx, b.pending(), func(ctx context.Context, m *move) {
		if err := panics.Recover(func() error { m.prove(ctx, b.archive); return nil }); err != nil {
			m.block(StoreFailed, err)
		}
	})

	// 3. Mark the topics as offloaded, so that no deleter follows the new log start.
	b.checkCatalog(ctx, markOffloaded)

	// 4. Stop at the broker's own open transactions.
	b.checkStableOffsets(ctx)

	// 5. Confirm that the broker still leads these topic ids at these epochs, and ask it at once.
	sendBy := times.Earlier(proofsExpire, time.Now().Add(leadershipLifetime))
	b.confirmLeadership(ctx)
	b.deleteRecords(ctx, sendBy)
}

// pending returns the moves that would still delete something.
func (b batch) pending() []*move {
	return slices.DeleteFunc(slices.Clone(b.moves), func(m *move) bool { return len(m.allowed) == 0 })
}

func (b batch) blockPending(cause Cause, err error) {
	for _, m := range b.pending() {
		m.block(cause, err)
	}
}

// inParallel runs a step that reads the store. The order is random, so that a store
// which is too slow for all does not leave out the same ones each time.
func inParallel[T any](ctx context.Context, items []T, step func(context.Context, T)) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var readers errgroup.Group
	readers.SetLimit(storeReaders)
	for _, i := range rand.Perm(len(items)) {
		readers.Go(func() error { step(ctx, items[i]); return nil })
	}
	_ = readers.Wait() // a step notes its failure in the move
}

// findDue asks for the configs afresh, since a topic can become compacted at any time.
func (b batch) findDue(ctx context.Context) {
	var topics []string
	for _, m := range b.moves {
		topics = append(topics, m.Replica.ID.Topic)
	}
	topics = slices.Compact(topics)
	allConfigs, configsErr := b.broker.Retention(ctx, topics)
	mayDelete, aclErr := b.broker.MayDelete(ctx, topics)
	for _, m := range b.moves {
		configs := allConfigs[m.Replica.ID.Topic]
		configs.Err = cmp.Or(configsErr, configs.Err)
		if err := m.checkTopic(configs); err != nil {
			m.block(leftOut, err)
			continue
		}
		err := cmp.Or(m.findDue(time.Now()), configs.Err, aclErr)
		m.limit(m.Archived, NotArchived, errNotArchived)
		switch allowed, answered := mayDelete[m.Replica.ID.Topic]; {
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			m.block(Denied, fmt.Errorf("the agent needs DescribeConfigs on the topic: %w", err))
		case err != nil:
			m.block(BrokerFailed, err)
		case answered && !allowed:
			m.block(Denied, errNoDelete)
		}
	}
}

func (m *move) checkTopic(configs cluster.Retention) error {
	return m.retention.CheckTopic(m.Replica.ID.Topic, m.Replica.ID.TopicID, configs)
}

func (b batch) pendingEpochs() map[cluster.Partition]int32 {
	epochs := map[cluster.Partition]int32{}
	for _, m := range b.pending() {
		epochs[m.id()] = m.Position.LeaderEpoch
	}
	return epochs
}

// checkStableOffsets is needed because the archive forgets an open transaction whose records have all expired from it.
func (b batch) checkStableOffsets(ctx context.Context) {
	if len(b.pending()) == 0 {
		return
	}
	answers, err := b.broker.ListStableOffsets(ctx, b.pendingEpochs())
	for _, m := range b.pending() {
		switch offsets, leads := answers[m.id()]; {
		case !leads:
			m.block(BrokerFailed, cmp.Or(err, cluster.ErrNotLeader))
		case offsets.LogStart < m.Position.LogStart:
			m.block(BrokerFailed, errLogStartFell) // the proof covers nothing below the one that was seen
		default:
			m.startAt(offsets.LogStart)
			m.limit(offsets.Stable, OpenTransaction, errOpenTransaction(offsets.Stable))
		}
	}
}

func (b batch) confirmLeadership(ctx context.Context) {
	if len(b.pending()) == 0 {
		return
	}
	leads, err := b.broker.Leads(ctx, b.pendingEpochs())
	for _, m := range b.pending() {
		if !leads[m.id()] {
			m.block(BrokerFailed, cmp.Or(err, cluster.ErrNotLeader))
		}
	}
}

func (b batch) deleteRecords(ctx context.Context, sendBy time.Time) {
	starts := map[cluster.Partition]int64{}
	for _, m := range b.pending() {
		if b.retention(m.Replica.ID.Topic) != m.retention {
			m.allowed, m.stop = nil, stop{} // the settings were reloaded, so the next round decides
			continue
		}
		starts[m.id()] = m.target()
	}
	if len(starts) == 0 {
		return
	}
	b.metrics.requests.Inc()
	// A request that is sent takes effect, so its answer is logged even if the agent is stopping.
	results, err := b.broker.DeleteRecords(context.WithoutCancel(ctx), starts, sendBy)
	for _, m := range b.pending() {
		result, answered := results[m.id()]
		if !answered {
			result = cmp.Or(err, errNoResult)
		}
		m.noteResult(result)
	}
}

func (m *move) noteResult(err error) {
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		m.block(Denied, errNoDelete)
		return
	case !errors.Is(err, cluster.ErrTooLate):
		m.requested, m.requestedBytes = m.target(), sizeOf(m.allowed)
	}
	if err != nil {
		m.block(BrokerFailed, fmt.Errorf("DeleteRecords: %w", err))
	}
}
