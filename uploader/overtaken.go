package uploader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// overtakenPause is the longest wait after errOvertaken. The store works, so there is nothing to back off from.
const overtakenPause = time.Second

// errOvertaken means that another writer's commit has voided a sync's uploads, or deleted what it was reading.
var errOvertaken = fmt.Errorf("%w, as it does under a repack, erase or gc", manifest.ErrStale)

// markOvertaken returns a sync's error, as errOvertaken if the stored manifest explains it so.
func markOvertaken(ctx context.Context, p *ingest.Partition, err error) error {
	missing := errors.Is(err, store.ErrNotFound)
	if _, rewound := errors.AsType[ingest.RewindError](err); rewound || !missing && !errors.Is(err, manifest.ErrStale) {
		return err
	}
	stored, loadErr := p.Archived().Load(ctx)
	if seen := p.Manifest(); loadErr != nil || stored.Generation <= seen.Generation || stored.LeaderEpoch > seen.LeaderEpoch {
		return err
	}
	return fmt.Errorf("%w: %v", errOvertaken, err) //nolint:errorlint // what was missed needs no repair
}

// retryOvertaken is [dirWorker.fail] with a short pause. It becomes a problem only if no upload gets through.
func (w *dirWorker) retryOvertaken(p *partition, job *syncJob, now time.Time) {
	if job.committed {
		w.succeed(p)
	}
	w.fail(p, job.err, now)
	p.failure.RetryAt = times.Earlier(p.failure.RetryAt, now.Add(overtakenPause))
	w.pollAt(p, p.failure.RetryAt)
}
