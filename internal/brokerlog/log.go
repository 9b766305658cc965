package brokerlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

var (
	// ErrMoved means that the partition's leader, epoch or log start is no longer as listed. List it again.
	ErrMoved = errors.New("the partition has changed on the brokers")
	// ErrHole means that the log lacks offsets which compaction does not explain. The next listing leaves them out.
	ErrHole = errors.New("the broker's log has a hole")
)

// Log is a partition on its leader. What it returns may be read by several goroutines, but not during [Log.List].
type Log struct {
	reader *Reader
	id     cluster.Partition
	log    zerolog.Logger
	// Compacted and Tiered say that the topic's config has it compacted, and in Kafka's own tiered storage.
	Compacted, Tiered bool

	leader   int32
	position cluster.Position
	// start is where the batch that has the log start begins. listed means that it is known.
	start  int64
	listed bool

	// moved means that the leader is to be looked up again, and cleaned that a response has shown compaction.
	moved, cleaned atomic.Bool

	mu    sync.Mutex
	holes []manifest.Range
	// probes has the last few of this listing. Each costs a whole batch, and several steps ask about the same offsets.
	probes []probe
}

// Log returns a partition as its leader has described it. If position has an error, the first listing asks again.
func (r *Reader) Log(id cluster.Partition, leader int32, position cluster.Position, log zerolog.Logger) *Log {
	l := &Log{reader: r, id: id, log: log, leader: leader, position: position}
	l.moved.Store(position.Err != nil)
	return l
}

// Configure notes what the topic's config says of its log. described is nil if that is unknown.
func (l *Log) Configure(described *cluster.Topic) {
	if described != nil {
		l.Compacted = strings.Contains(described.CleanupPolicy, "compact")
		l.Tiered = strings.EqualFold(described.Overrides["remote.storage.enable"], "true")
	}
}

// Offsets returns the log start and the high watermark, as last listed.
func (l *Log) Offsets() manifest.Range {
	return manifest.Range{First: l.position.LogStart, End: l.position.HighWatermark}
}

// List finds out where the log is and starts, unless that is known and no read has shown otherwise.
func (l *Log) List(ctx context.Context) error {
	for attempts := new(backoff); ; {
		err := l.listOnce(ctx)
		if !errors.Is(err, ErrMoved) || !attempts.wait(ctx) {
			return cmp.Or(ctx.Err(), err)
		}
	}
}

func (l *Log) listOnce(ctx context.Context) error {
	if l.moved.Load() {
		l.listed, l.probes = false, nil
		switch err := l.locate(ctx); {
		case errors.Is(err, cluster.ErrReplaced):
			return fmt.Errorf("%w; run the backfill again to copy the new one", err)
		case errors.Is(err, cluster.ErrNoTopic):
			return fmt.Errorf("the brokers no longer have the topic: %w", err)
		case errors.Is(err, cluster.ErrForbidden), errors.Is(err, cluster.ErrOtherCluster):
			return err
		case err != nil:
			return fmt.Errorf("%w: %w", ErrMoved, err)
		}
		l.moved.Store(false)
	}
	if l.listed {
		return nil
	}
	l.start = l.position.LogStart
	if l.start == 0 { // no batch can start before it
		l.listed = true
		return nil
	}
	first, err := l.find(ctx, l.start)
	if err != nil && ingest.AsDamage(err) == nil { // the upload reports damage
		return err
	}
	l.start, l.listed = min(l.start, first.First), true
	return nil
}

func (l *Log) locate(ctx context.Context) error {
	leader, err := l.reader.admin.Leader(ctx, l.id)
	if err != nil {
		return err
	}
	positions, err := l.reader.node(leader).Positions(ctx, []cluster.Partition{l.id})
	if err := positions[l.id].Err; errors.Is(err, cluster.ErrNotLeader) {
		return cluster.ErrNotLeader // without its cause, which may look like the topic's deletion
	}
	if err := cmp.Or(err, positions[l.id].Err); err != nil {
		return err
	}
	if positions[l.id].LeaderEpoch != l.position.LeaderEpoch {
		l.holes = nil // another replica may have those offsets
	}
	l.leader, l.position = leader, positions[l.id]
	return nil
}

func (l *Log) noteMoved(cause error) error {
	l.moved.Store(true)
	return fmt.Errorf("%w: %w", ErrMoved, cause)
}

func (l *Log) noteHole(hole manifest.Range) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holes = append(l.holes, hole)
	slices.SortFunc(l.holes, func(a, b manifest.Range) int { return cmp.Compare(a.First, b.First) })
	return fmt.Errorf("%w at offsets [%d, %d)", ErrHole, hole.First, hole.End)
}

func (l *Log) mayBeCleaned() bool { return l.Compacted || l.cleaned.Load() }

// find returns the first batch that has offset, or a later one.
func (l *Log) find(ctx context.Context, offset int64) (segment.BatchPosition, error) {
	end := l.position.HighWatermark
	none := segment.BatchPosition{First: end, End: end, Epoch: segment.None}
	offset = max(offset, l.position.LogStart)
	if offset >= end {
		return none, nil
	}
	found, err := l.probe(ctx, offset)
	switch {
	case err != nil:
		return none, err
	case found.broken != nil:
		return none, found.broken
	case found.bytes == 0:
		return none, nil
	}
	return found.first, nil
}

// probe is what a small fetch has shown. It has no bytes if compaction has left none.
type probe struct {
	// Range is from the offset that was asked for, or the start of its batch, to the end of the last batch.
	manifest.Range
	first  segment.BatchPosition
	bytes  int64
	broken *segment.DamageError
}

const keptProbes = 8

func (l *Log) probe(ctx context.Context, offset int64) (probe, error) {
	if known, found := l.knownProbe(offset); found {
		return known, nil
	}
	answer, err := l.fetch(ctx, offset, minFetchBytes)
	if err != nil || len(answer.Data) == 0 {
		return probe{}, err
	}
	p := probe{
		Range: manifest.Range{First: offset, End: answer.End}, bytes: int64(len(answer.Data)), broken: answer.Broken,
		first: segment.BatchPosition{First: answer.First.First, End: answer.First.End, Epoch: answer.First.Epoch},
	}
	if p.broken == nil {
		p.First = min(offset, p.first.First)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.probes = append(l.probes[max(len(l.probes)+1-keptProbes, 0):], p)
	}
	return p, nil
}

func (l *Log) knownProbe(offset int64) (probe, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.probes {
		if p.First <= offset && offset < p.first.End {
			return p, true
		}
	}
	return probe{}, false
}

// Fence returns the fence for the log as it is listed.
func (l *Log) Fence() ingest.Fence { return fence{l} }

// fence holds while the leader keeps its epoch, since its log is then not truncated.
type fence struct{ log *Log }

func (f fence) Epoch() int32 { return f.log.position.LeaderEpoch }

// Leads is false: only the leader's agent follows a truncation, and fences other agents.
func (fence) Leads() bool { return false }

func (f fence) Confirm(ctx context.Context, _ int64) error {
	l := f.log
	if err := l.reader.node(l.leader).Confirm(ctx, l.id, f.Epoch()); err != nil {
		return cmp.Or(ctx.Err(), l.noteMoved(err))
	}
	return nil
}
