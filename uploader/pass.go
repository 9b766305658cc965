package uploader

import (
	"context"
	"math"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/manifest"
)

// commitWait is how long a piece that is ready waits for the next ones to share its
// commit. The last of a pass does not wait.
const commitWait = 200 * time.Millisecond

// pass copies the pieces of one plan for one partition. Several upload at once,
// and they commit in the plan's order.
type pass struct {
	*engine
	place *manifest.Partition
	// planned is the manifest that the plan was made for, and current the newest.
	planned, current *manifest.Manifest
	log              zerolog.Logger

	// leaderEpoch is the highest that a batch can have, or NoEpoch.
	leaderEpoch int32
	// fenced means that commits are the leader's.
	fenced bool
	// window is how many pieces may begin before one has been committed.
	window int

	// confirm says whether what was read, up to offset end, is still committed.
	confirm   func(ctx context.Context, end int64) error
	compacted func(context.Context) (bool, error)
	// cleaner, if set, finds the transactions whose markers compaction has removed.
	cleaner *cleaner
	// tombstones, if set, finds the entries from which it may have removed a deletion.
	tombstones *tombstoneCheck
	// onDamage returns nil to go on with the next piece.
	onDamage func(copied) error
	// yield says to leave a piece, and those after it, to a later pass. It may be
	// called during a commit.
	yield    func(piece) bool
	onRead   func(bytes int64)
	onCommit func(added []addition, gaps []manifest.Range)
}

// newPass returns a pass that trusts its source and stops at damage.
func (e *engine) newPass(place *manifest.Partition, m *manifest.Manifest, log zerolog.Logger) *pass {
	return &pass{
		engine: e, place: place, planned: m, current: m, log: log, leaderEpoch: manifest.NoEpoch, window: math.MaxInt,
		confirm:   func(context.Context, int64) error { return nil },
		compacted: func(context.Context) (bool, error) { return false, nil },
		onDamage:  func(c copied) error { return c.damage },
		yield:     func(piece) bool { return false },
		onRead:    func(int64) {},
		onCommit:  func([]addition, []manifest.Range) {},
	}
}

// run returns the pieces that it has not committed. Nothing after a piece that
// fails is committed, so the archive's end never passes a failure.
func (p *pass) run(ctx context.Context, pieces []piece) (left []piece, err error) {
	ctx, cancel := context.WithCancel(ctx)
	l := p.launch(ctx, pieces)
	defer l.running.Wait()
	defer cancel()

	var head *flight
	for left = pieces; len(left) > 0; {
		if head == nil {
			if head = <-l.flights; head == nil {
				return left, l.err
			}
		}
		first := len(left) == len(pieces)
		var landed []*flight
		var ready []copied
		landed, ready, head = collect(head, l.flights, first && p.window == 1)
		committed, err := p.settle(ctx, ready)
		if left = left[committed:]; err != nil {
			return left, err
		}
		for _, f := range landed {
			f.lighten(0)
		}
		if first {
			close(l.proven)
		}
	}
	return nil, nil
}

// collect waits for the first result, and takes those that follow it soon, up
// to the first that is not whole. They share a commit. It leaves half of the
// partition's room, to be used meanwhile. next is a flight that it waited for in vain.
func collect(first *flight, flights <-chan *flight, alone bool) (landed []*flight, ready []copied, next *flight) {
	landed, ready = []*flight{first}, []copied{<-first.result}
	late := time.After(commitWait)
	for weight := first.weight.Load(); !alone && weight < partitionBytes/2; weight += next.weight.Load() {
		if last := ready[len(ready)-1]; last.err != nil || last.damage != nil {
			break
		}
		select {
		case next = <-flights:
		case <-late:
			return landed, ready, nil
		}
		if next == nil {
			break
		}
		select {
		case result := <-next.result:
			landed, ready = append(landed, next), append(ready, result)
		case <-late:
			return landed, ready, next
		}
	}
	return landed, ready, nil
}

// settle commits what is sound in ready, and returns how many pieces that finishes.
func (p *pass) settle(ctx context.Context, ready []copied) (int, error) {
	last := ready[len(ready)-1]
	sound := ready
	if last.err != nil {
		sound = ready[:len(ready)-1]
	}
	if err := p.commit(ctx, sound); err != nil {
		return 0, err
	}
	err := last.err
	if err == nil && last.damage != nil {
		// A log that is being truncated looks damaged.
		if err = p.confirm(ctx, min(asDamage(last.damage).Offset+1, last.End)); err == nil {
			err = p.onDamage(last)
		}
	}
	if err != nil {
		return len(ready) - 1, err
	}
	return len(ready), nil
}
