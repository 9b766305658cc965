package logdir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// checkpointPeriod is how often a broker notes its high watermarks, with some slack.
	checkpointPeriod = 6 * time.Second
	// TimeGranularity covers that of any file system's modification times.
	TimeGranularity = 2 * time.Second
)

// ErrNoWatermark means that nothing says which of a log's records are committed.
var ErrNoWatermark = errors.New("replication-offset-checkpoint has no high watermark for it, " +
	"so nothing is known to be committed; --include-uncommitted copies it anyway")

// HighWatermark returns the replica's own. The cluster's would not do: a deposed
// leader can hold uncommitted records below that.
func (r *Replica) HighWatermark(ctx context.Context) (int64, error) {
	for {
		checkpoint, err := r.Dir.highWatermarks()
		if err != nil {
			return 0, err
		}
		// The file goes by name. Until a running broker rewrites it, its line
		// may be that of a deleted topic.
		if age := time.Since(r.Created); !checkpoint.Written.Before(r.Created) || age > checkpointPeriod || age < 0 {
			offset, found := checkpoint.Offsets[r.Disk.Name]
			if !found {
				return 0, ErrNoWatermark
			}
			return offset, nil
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// Fence returns a fence that goes by the replica's own high watermark.
func (r *Replica) Fence(epoch int32) ingest.Fence { return watermarkFence{ingest.NoFence(epoch), r} }

type watermarkFence struct {
	ingest.NoFence
	replica *Replica
}

// Confirm returns nil if the replica is still the same topic's, and committed up to end.
func (f watermarkFence) Confirm(ctx context.Context, end int64) error {
	r := f.replica
	offset, err := r.HighWatermark(ctx)
	if err != nil {
		return err
	}
	if now, err := r.Dir.Identify(r.Disk); err != nil || now.StatedID != r.StatedID {
		return errors.Join(fmt.Errorf("the log in %s is %w", r.Disk.Path, watcher.ErrGone), err)
	}
	if offset < end {
		return fmt.Errorf("the high watermark fell to %d while offsets up to %d were read; the broker has truncated this log", offset, end)
	}
	return nil
}

// epochList is what the replica's leader-epoch-checkpoint says, if it is usable.
type epochList struct {
	first             ingest.EpochOffset
	last              int32
	hasFirst, hasLast bool
}

func (r *Replica) epochs() (epochList, error) {
	return iotimeout.Call(r.Dir.guard, r.Dir.Path, func() (l epochList, _ error) {
		l.first.Epoch, l.first.Offset, l.hasFirst = r.Disk.FirstEpoch()
		l.last, l.hasLast = r.Disk.LastEpoch()
		return l, nil
	})
}

// HighestEpoch returns a leader epoch that no sound batch is above, or NoEpoch.
// The last segment's first batch counts too, in case the broker's list is stale.
func (r *Replica) HighestEpoch(segments ingest.Segments) (int32, error) {
	epochs, err := r.epochs()
	if !epochs.hasLast || len(segments) == 0 {
		return manifest.NoEpoch, err
	}
	first, _ := segments[len(segments)-1].Find(0) // the upload reports a failure
	return max(epochs.last, first.Epoch), nil
}

// LogStart returns the replica's own. The cluster's would not do: this may be an old copy.
func (r *Replica) LogStart(segments ingest.Segments) (int64, error) {
	live := slices.IndexFunc(segments, func(s ingest.Segment) bool { return !s.Dropped })
	if live < 0 {
		return 0, nil
	}
	checkpoint, err := r.Dir.logStarts()
	if err != nil {
		return 0, fmt.Errorf("%w; --include-deleted copies the log without knowing where it starts", err)
	}
	epochs, err := r.epochs()
	if err != nil {
		return 0, err
	}
	segments = segments[live:]
	start, first := segments.Start(), epochs.first
	// The checkpoint can be a minute behind, but the broker moves the start of
	// its first epoch at once. Batches of that epoch before it show that it has.
	if epochs.hasFirst && first.Offset > start && hasEpochAt(segments, first.Offset-1, first.Epoch) {
		start = first.Offset
	}
	noted := checkpoint.Offsets[r.Disk.Name]
	if noted <= start || epochs.hasFirst && first.Offset >= noted {
		return max(start, noted), nil
	}
	// The checkpoint goes by name, so its line may be that of a deleted topic.
	// In a copy the files' times say nothing, but the epochs then agree with it, as above.
	older := checkpoint.Written.Add(TimeGranularity).Before(r.Created)
	if older || noted > segments[len(segments)-1].First && !segments.HasBatchesFrom(noted-1) {
		return start, nil
	}
	return noted, nil
}

// hasEpochAt reports whether a batch of that leader epoch has offset.
func hasEpochAt(segments ingest.Segments, offset int64, epoch int32) bool {
	s, _ := segments.At(offset)
	batch, err := s.Find(offset)
	return err == nil && batch.First <= offset && offset < batch.End && batch.Epoch == epoch
}
