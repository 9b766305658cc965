package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sediment-kafka/sediment/internal/audit"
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

// errStartAgain means that the survey no longer describes the partition.
var errStartAgain = errors.New("its manifest was lost, put back or repaired during this repair")

// partition is the repair of one partition.
type partition struct {
	*run
	topic     *topic
	place     *manifest.Partition
	rebuilder *manifest.Rebuilder
	compacted bool

	// released has the .log objects that a commit has dropped on purpose since the survey began.
	released map[string]bool
	// These spare a later attempt the work of an earlier one.
	last     stored
	pages    map[string][]manifest.Entry
	parts    map[partKey]cutResult
	verdicts map[string]audit.Verdict
	copies   map[partKey]manifest.Entry
	// generation is that of the objects that the repair writes.
	generation int64
}

type partKey struct {
	object string
	manifest.Range
}

type cutResult struct {
	part        piece
	restIsEmpty bool
}

// outcome is how a repair left a partition.
type outcome struct {
	Result
	index int32
	// exists means that it has any object, and tombstone that it is purged.
	exists, tombstone bool
	// newest is about when its last record was written.
	newest time.Time
}

func (r *run) repairPartition(ctx context.Context, t *topic, id layout.Partition) (o outcome) {
	var err error
	for range attempts {
		place := r.archive.Partition(id)
		p := &partition{
			run: r, topic: t, place: place, rebuilder: place.Rebuilder(), compacted: t.compacted(),
			released: map[string]bool{}, pages: map[string][]manifest.Entry{}, parts: map[partKey]cutResult{},
			verdicts: map[string]audit.Verdict{}, copies: map[partKey]manifest.Entry{},
		}
		if o, err = p.repair(ctx); !errors.Is(err, errStartAgain) {
			break
		}
	}
	o.index, o.Subject, o.Err = id.Index, id.String(), err
	if t.shared {
		o.Subject += " (id " + id.TopicID + ")"
	}
	return o
}

// repair surveys the partition once, and then plans and commits until no other writer comes between.
func (p *partition) repair(ctx context.Context) (o outcome, _ error) {
	s, err := p.survey(ctx)
	if err != nil {
		return outcome{exists: true}, err
	}
	m := s.before.manifest
	o.exists = len(s.Objects) > 0 || !errors.Is(s.before.failure, store.ErrNotFound)
	for _, key := range s.Foreign {
		o.note(Foreign, "%s is not an object of Sediment's", key)
	}
	if o.tombstone = m != nil && m.Tombstone; o.tombstone || !o.exists {
		return o, nil
	}
	if err := awaitUploads(ctx, s); err != nil {
		return o, err
	}
	pl, err := p.settle(ctx, s)
	if err != nil {
		return o, err
	}
	rebuilt := s.rebuiltIndexes(pl.stored)
	o.Notes, o.Changed, o.newest = append(o.Notes, pl.Notes...), pl.Changed || len(rebuilt) > 0, pl.newest(p.started)
	if n := len(rebuilt); n == 1 {
		o.note(Rebuilt, "%s was missing, or did not describe its .log", p.place.Key(rebuilt[0]))
	} else if n > 1 {
		o.note(Rebuilt, "%d indexes and transaction records were missing, or did not describe their .log; the first is %s",
			n, p.place.Key(rebuilt[0]))
	}
	if tail, epoch := pl.unconfirmedTail(); tail.Len() > 0 {
		if doubt := p.leaders.doubt(ctx, p.place.Partition, epoch, tail.End); doubt != "" {
			o.note(Doubtful, "an unclean election may have replaced offsets %s: %s; "+
				"the leader's agent checks them, and keeps them as diverged if so", span(tail), doubt)
		}
	}
	return o, nil
}

// awaitUploads lets a running writer commit what it has just uploaded, so that a sound partition is seldom rebuilt.
func awaitUploads(ctx context.Context, s *survey) error {
	for name, found := range s.logs {
		m := s.before.manifest
		if m != nil && s.before.named[name] == nil && found.object.Generation == m.Generation {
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

// settle returns the plan that was committed, or that needed no commit.
func (p *partition) settle(ctx context.Context, s *survey) (*plan, error) {
	// The pauses stay short, since an attempt must first catch up with what was committed meanwhile.
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, MaxInterval: 150 * time.Millisecond, Multiplier: 1.2, RandomizationFactor: 1,
	}
	pl, err := backoff.Retry(ctx, func() (*plan, error) {
		pl, err := p.settleOnce(ctx, s)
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

func (p *partition) settleOnce(ctx context.Context, s *survey) (*plan, error) {
	earlier := p.last
	now, err := p.load(ctx)
	if err != nil {
		return nil, err
	}
	if !now.follows(earlier) || now.manifest != nil && now.manifest.Tombstone {
		return nil, errStartAgain
	}
	for name := range earlier.named {
		if now.named[name] == nil && len(now.allLostPages()) == 0 {
			p.released[name] = true
		}
	}
	pl, err := p.plan(ctx, s, now)
	if err == nil && pl.Changed && !p.DryRun {
		err = p.commit(ctx, s, pl)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, errStartAgain
	}
	return pl, err
}

// cut implements [cutter].
func (p *partition) cut(ctx context.Context, from piece, r manifest.Range) (part piece, restIsEmpty bool, _ error) {
	key := partKey{from.object.Name, r}
	if done, ok := p.parts[key]; ok {
		return done.part, done.restIsEmpty, nil
	}
	file := openLog(ctx, p.place, from.object, func(int64) {})
	defer file.close()
	part, _, stop, err := file.measure(from, r)
	if err != nil {
		return part, false, fmt.Errorf("%s: %w", p.place.Key(from.object.Name), err)
	}
	part.inPlace = false
	p.parts[key] = cutResult{part, stop == segment.AtBound}
	return part, stop == segment.AtBound, nil
}

func (p *partition) judge(ctx context.Context, prover audit.Prover, object audit.Object) (verdict audit.Verdict, err error) {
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
