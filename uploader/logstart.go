package uploader

import (
	"context"
	"fmt"
	"sort"
	"sync"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// Records below a log start can stay on disk for days, and may be ones that
// their owner has erased with DeleteRecords. So no writer makes an archive
// start below the log start that it first saw. The archive's end and its gaps
// take whatever is on disk: those offsets were in the log when it began.

// fromLogStart takes out of wanted the offsets that lie before both the log
// start and the archive's start.
func fromLogStart(wanted []manifest.Range, logStart int64, m *manifest.Manifest) (kept []manifest.Range) {
	for _, r := range wanted {
		if r.First = max(r.First, min(logStart, m.Start())); r.Len() > 0 {
			kept = append(kept, r)
		}
	}
	return kept
}

// batchStart returns where the batch that has offset starts, or offset if no sound batch has it.
func batchStart(segments []watcher.Segment, offset int64) (int64, error) {
	i := sort.Search(len(segments), func(i int) bool { return segments[i].Base >= offset }) - 1
	if i < 0 || extent(segments, i).End <= offset {
		return offset, nil
	}
	batch, err := find(segments[i], offset)
	switch {
	case asDamage(err) != nil: // the copy reports it
		return offset, nil
	case err != nil:
		return 0, err
	case batch.End <= offset:
		return offset, nil
	}
	return min(batch.First, offset), nil
}

// hideBelowLogStart sets the floor if the archive is about to start inside a batch.
// It sets none elsewhere, so that an older copy of the log can still be backfilled.
func (p *pass) hideBelowLogStart(ctx context.Context, segments []watcher.Segment, logStart, bound int64) error {
	var starts []int64
	if m := p.current; m.Start() == m.End {
		starts = append(starts, m.End) // whoever created the manifest may not have got this far
	}
	if logStart < min(p.current.Start(), bound) {
		starts = append(starts, logStart)
	}
	for _, start := range starts {
		if start <= p.current.Floor {
			continue
		}
		first, err := batchStart(segments, start)
		if err != nil {
			return err
		}
		if first == start {
			continue
		}
		next, err := p.place.Update(ctx, p.current, func(edit *manifest.Edit) error {
			if edit.Base().Revision != p.current.Revision {
				return manifest.ErrStale
			}
			return edit.HideBelowLogStart(start)
		})
		if err != nil {
			return err
		}
		p.planned, p.current = next, next
	}
	return nil
}

// revealBelowLogStart undoes hideBelowLogStart, and reports whether that has lowered the floor.
func (p *pass) revealBelowLogStart(ctx context.Context) (bool, error) {
	next, err := p.place.Update(ctx, p.current, func(edit *manifest.Edit) error {
		edit.RevealBelowLogStart()
		return nil
	})
	return err == nil && next.Floor < p.current.Floor, err
}

// logStarts reads each log directory's log-start-offset-checkpoint once, by its path.
type logStarts map[string]func() (watcher.Checkpoint, error)

func newLogStarts(dirs []watcher.Dir) logStarts {
	starts := logStarts{}
	for _, dir := range dirs {
		starts[dir.Path] = sync.OnceValues(dir.LogStarts)
	}
	return starts
}

// of returns a replica's own log start. The cluster's would not do: this may be an old copy.
func (l logStarts) of(r replica, segments []watcher.Segment) (int64, error) {
	live := firstLive(segments)
	if live < 0 {
		return 0, nil
	}
	checkpoint, err := l[r.dir.Path]()
	if err != nil {
		return 0, fmt.Errorf("%w; --include-deleted copies the log without knowing where it starts", err)
	}
	segments = segments[live:]
	start := segments[0].Base
	epoch, epochStart, hasEpochs := r.disk.FirstEpoch()
	// The checkpoint can be a minute behind, but the broker moves the start of
	// its first epoch at once. Batches of that epoch before it show that it has.
	if hasEpochs && epochStart > start && hasEpochAt(segments, epochStart-1, epoch) {
		start = epochStart
	}
	noted := checkpoint.Offsets[r.disk.Name]
	if noted <= start {
		return start, nil
	}
	// The checkpoint goes by name, so its line may be that of a deleted topic.
	// In a copy the files' times say nothing, but the epochs then agree with it.
	older := checkpoint.Written.Add(settleTime).Before(r.created)
	pastEnd := noted > segments[len(segments)-1].Base && !hasBatchesFrom(segments, noted-1)
	if confirmed := hasEpochs && epochStart >= noted; !confirmed && (older || pastEnd) {
		return start, nil
	}
	return noted, nil
}

// hasEpochAt reports whether a batch of that leader epoch has offset.
func hasEpochAt(segments []watcher.Segment, offset int64, epoch int32) bool {
	i := sort.Search(len(segments)-1, func(i int) bool { return segments[i+1].Base > offset })
	batch, err := find(segments[i], offset)
	return err == nil && batch.First <= offset && offset < batch.End && batch.Epoch == epoch
}
