package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// attempts bounds how often a repair plans again because an agent has committed first.
	attempts = 30
	// uploadWait is how long an object that may be about to be committed is given for that.
	uploadWait = 2 * time.Second
)

// errRescan means that the scan no longer describes the partition.
var errRescan = errors.New("its manifest was lost, put back or repaired during this repair")

// partitionRepair is the repair of one partition.
type partitionRepair struct {
	*run
	topic     *topicRepair
	partition *manifest.Partition
	rebuilder *manifest.Rebuilder
	compacted bool
	erasures  *erasures
	// refill is nil without a copy.
	refill *refill

	// dropped has the .log objects, and the stems, that a commit has dropped on purpose since the scan began.
	dropped map[string]bool
	// These spare a later attempt the work of an earlier one.
	last     stored
	pages    map[string][]manifest.Entry
	parts    map[partKey]rangeResult
	verdicts map[string]audit.Verdict
	copies   map[partKey]manifest.Entry
	// encodings has that of the copies of each object.
	encodings map[string]entry.Encoding
	// generation is that of the objects that the repair writes.
	generation int64
	// floor is that of the plan that is being made.
	floor int64
}

type partKey struct {
	object string
	manifest.Range
	borrowed bool
}

type rangeResult struct {
	part        logRange
	restIsEmpty bool
}

// partitionResult is how a repair left a partition.
type partitionResult struct {
	Result
	index int32
	// exists means that it has any object, and tombstone that it is purged.
	exists, tombstone bool
	// hadManifest means that its manifest was sound. adopted and sealed are from that.
	hadManifest, sealed bool
	adopted             manifest.Adopted
	// newest is about when its last record was written.
	newest time.Time
}

func (r *run) repairPartition(ctx context.Context, t *topicRepair, id layout.Partition) (o partitionResult) {
	var err error
	var refilled Result
	for range attempts {
		p := r.newPartitionRepair(t, r.archive.Partition(id))
		p.compacted = t.compacted()
		if r.from == nil {
			o, err = p.repair(ctx)
		} else {
			o, err = p.refillAndRepair(ctx)
		}
		p.refill.report(&refilled)
		if !errors.Is(err, errRescan) {
			break
		}
	}
	o.Notes, o.Changed = append(refilled.Notes, o.Notes...), o.Changed || refilled.Changed
	o.index, o.Subject, o.Err = id.Index, id.String(), err
	if t.shared {
		o.Subject += " (id " + id.TopicID + ")"
	}
	return o
}

func (r *run) newPartitionRepair(t *topicRepair, partition *manifest.Partition) *partitionRepair {
	return &partitionRepair{
		run: r, topic: t, partition: partition, rebuilder: partition.Rebuilder(),
		dropped: map[string]bool{}, pages: map[string][]manifest.Entry{}, parts: map[partKey]rangeResult{},
		verdicts: map[string]audit.Verdict{}, copies: map[partKey]manifest.Entry{}, encodings: map[string]entry.Encoding{},
	}
}

func (p *partitionRepair) refillAndRepair(ctx context.Context) (partitionResult, error) {
	defer p.overlay.release(p.partition.Key(""))
	if err := p.refillObjects(ctx, p.from.Partition(p.partition.Partition)); err != nil {
		return partitionResult{exists: true}, err
	}
	o, err := p.repair(ctx)
	if err == nil {
		err = p.refillPredecessors(ctx, &o.Result)
	}
	return o, err
}

// repair scans the partition once, and then plans and commits until no other writer comes between.
func (p *partitionRepair) repair(ctx context.Context) (o partitionResult, _ error) {
	s, whole, err := p.scanUnlessCopying(ctx)
	if err != nil {
		return partitionResult{exists: true}, err
	}
	m := s.before.manifest
	o.exists = len(s.Objects) > 0 || !errors.Is(s.before.failure, store.ErrNotFound) ||
		max(p.topic.links.adopted(p.partition.Index).Offset, p.topic.links.horizon(p.partition.Index)) > 0 ||
		p.refill != nil && p.refill.stored.manifest != nil && !p.refill.stored.manifest.Tombstone && !p.isCopying()
	if m != nil {
		o.hadManifest, o.adopted, o.sealed = true, m.Adopted, m.Sealed
	}
	for _, key := range s.Foreign {
		o.note(Foreign, "%s is not an object of Sediment's", key)
	}
	o.tombstone = m != nil && m.Tombstone
	if o.tombstone || !o.exists {
		return o, nil
	}
	pl := &plan{stored: s.before}
	if !whole {
		if err := awaitUploads(ctx, s); err != nil {
			return o, err
		}
		if pl, err = p.planAndCommit(ctx, s); err != nil {
			return o, err
		}
	}
	rebuilt := s.rebuiltIndexes(pl.stored)
	o.Notes, o.Changed, o.newest = append(o.Notes, pl.Notes...), pl.Changed || len(rebuilt) > 0, pl.newest(p.started)
	if n := len(rebuilt); n == 1 {
		o.note(Rebuilt, "%s was missing, or did not describe its .log", p.partition.Key(rebuilt[0]))
	} else if n > 1 {
		o.note(Rebuilt, "%d indexes and transaction records were missing, or did not describe their .log; the first is %s",
			n, p.partition.Key(rebuilt[0]))
	}
	if tail, epoch := pl.unconfirmedTail(); tail.Len() > 0 {
		if whyUnconfirmed := p.liveCluster.whyUnconfirmed(ctx, p.partition.Partition, epoch, tail.End); whyUnconfirmed != "" {
			o.note(Doubtful, "an unclean election may have replaced offsets %s: %s; "+
				"the leader's agent checks them, and keeps them as diverged if so", offsets.Format(tail), whyUnconfirmed)
		}
	}
	return o, p.refusedErr(pl)
}

// awaitUploads lets a running writer commit what it has just uploaded, so that a sound partition is seldom rebuilt.
func awaitUploads(ctx context.Context, s *partitionScan) error {
	for name := range s.logs {
		if s.mayBeUnderWay(name) {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(uploadWait):
				return nil
			}
		}
	}
	return nil
}

// planAndCommit returns the plan that was committed, or that needed no commit.
func (p *partitionRepair) planAndCommit(ctx context.Context, s *partitionScan) (*plan, error) {
	// The pauses stay short, since an attempt must first catch up with what was committed meanwhile.
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, MaxInterval: 150 * time.Millisecond, Multiplier: 1.2, RandomizationFactor: 1,
	}
	pl, err := backoff.Retry(ctx, func() (*plan, error) {
		pl, err := p.planAndCommitOnce(ctx, s)
		if errors.Is(err, store.ErrConflict) {
			return nil, err
		}
		return pl, backoff.Permanent(err)
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(attempts), backoff.WithMaxElapsedTime(0))
	if errors.Is(err, store.ErrConflict) {
		return nil, fmt.Errorf("other writers changed its manifest %d times during the repair; run the repair again", attempts)
	}
	return pl, err
}

func (p *partitionRepair) planAndCommitOnce(ctx context.Context, s *partitionScan) (*plan, error) {
	earlier := p.last
	now, err := p.load(ctx)
	if err != nil {
		return nil, err
	}
	if !now.follows(earlier) || now.manifest != nil && now.manifest.Tombstone {
		return nil, errRescan
	}
	if len(now.allLostPages()) == 0 {
		p.noteDropped(earlier, now)
	}
	if err := p.surveyErasures(ctx, now); err != nil {
		return nil, err
	}
	pl, err := p.plan(ctx, s, now)
	if err == nil {
		err = p.chooseEncodings(ctx, pl)
	}
	if err == nil && pl.Changed && !p.DryRun {
		err = p.commit(ctx, s, pl)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, errRescan
	}
	return pl, err
}

func (p *partitionRepair) noteDropped(earlier, now stored) {
	for name, entries := range earlier.named {
		if now.named[name] == nil {
			p.dropped[name] = true
		}
		for _, e := range entries {
			if !now.lists(*e) {
				p.dropped[e.Stem] = true
			}
		}
	}
}

// readRange implements [rangeReader].
func (p *partitionRepair) readRange(
	ctx context.Context, from logRange, r manifest.Range,
) (part logRange, restIsEmpty bool, _ error) {
	key := partKey{from.object.Name, r, from.borrowed}
	if done, ok := p.parts[key]; ok {
		return done.part, done.restIsEmpty, nil
	}
	file, err := p.openRange(ctx, from)
	startsIt := r.First <= from.First || r.First == p.floor
	if _, isLocked := errors.AsType[*entry.LockedError](err); isLocked && p.refill != nil && startsIt && from.canShare() {
		part, err = p.readHead(ctx, from, r.End)
		return part, false, err
	}
	if err != nil {
		return part, false, err
	}
	defer file.close()
	part, _, stop, err := file.describeRange(from, r, from.object.Stem())
	if err == nil {
		part, err = p.explainHoles(file, part)
	}
	if err != nil {
		return part, false, fmt.Errorf("%s: %w", p.partition.Key(from.object.Name), err)
	}
	part.inPlace, part.found = false, searchResult{}
	p.parts[key] = rangeResult{part, stop == segment.AtBound}
	return part, stop == segment.AtBound, nil
}

// readHead describes the start of an encrypted range from its table of batches, which needs no key.
func (p *partitionRepair) readHead(ctx context.Context, from logRange, end int64) (logRange, error) {
	head, _, err := entry.NewLog(p.ownerOf(from).partition, from.Entry, nil).Head(ctx, end, from.object.Stem())
	if head == nil {
		return logRange{}, err
	}
	part := from
	part.Entry, part.sparse = withDeletions(*head)
	part.transactions, part.tabled = head.Transactions, &from.Entry
	part.inPlace, part.found = false, searchResult{}
	return part, nil
}

func (p *partitionRepair) classify(
	ctx context.Context, prover audit.Prover, object audit.Object,
) (verdict audit.Verdict, err error) {
	verdict, known := p.verdicts[object.Name]
	if !known {
		verdict, err = prover.Judge(ctx, object)
		p.verdicts[object.Name] = verdict
	}
	return verdict, err
}

func generationOf(name string) int64 {
	generation, _ := layout.Generation(name) // the name is an entry's
	return generation
}

// newest returns the time of the last record, capped as a retention caps it.
func (p *plan) newest(now time.Time) (newest time.Time) {
	for _, s := range p.history {
		at := s.Uploaded
		if at.IsZero() {
			at = now
		}
		if stamp := time.UnixMilli(s.MaxTimestamp); s.MaxTimestamp >= 0 && stamp.Before(at) {
			at = stamp
		}
		if s.Kind == manifest.Data && at.After(newest) {
			newest = at
		}
	}
	return newest
}
