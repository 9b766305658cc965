package ingest

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// MaxUploads is how many segments are read at once, over all partitions.
	// The store's own pool bounds the bytes that they have in memory.
	MaxUploads = 16
	// maxRescues is how many more are read of segments that Kafka has deleted,
	// so that those never wait behind a backlog.
	maxRescues = 4
	// indexMemory bounds the indexes that are being built, which grow in memory, and what encoding adds.
	// One under smallIndex is not counted, so that it never waits for large ones.
	indexMemory, smallIndex = 10 << 20, 256 << 10
)

// Engine is what the jobs on one archive share. It is safe for concurrent use.
type Engine struct {
	Archive *manifest.Archive
	Started time.Time

	storeStarted              time.Time
	uploads, rescues, indexes *semaphore.Weighted
	quota                     *quota.Quota
	encrypter                 keys.Encrypter
	decoder                   *segment.Decoder
	// loading lets one job at a time read erasure records.
	loading *semaphore.Weighted
	refused refusalMemory
}

// NewEngine returns an engine for an archive that is open for writing.
func NewEngine(ctx context.Context, archive *manifest.Archive, uploadRate *quota.Quota) (*Engine, error) {
	storeTime, err := archive.Store().Now(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the store's clock: %w", err)
	}
	return &Engine{
		Archive: archive, Started: time.Now(), storeStarted: storeTime, quota: uploadRate,
		uploads: semaphore.NewWeighted(MaxUploads), rescues: semaphore.NewWeighted(maxRescues),
		indexes: semaphore.NewWeighted(indexMemory), loading: semaphore.NewWeighted(1),
		decoder: segment.NewDecoder(0),
	}, nil
}

// Now returns the later of this machine's time and the store's. Ages and graces
// count from it, so a slow clock must not make it early.
func (e *Engine) Now() time.Time {
	now := time.Now()
	return times.Later(now, e.storeStarted.Add(now.Sub(e.Started))).UTC().Truncate(time.Millisecond)
}

// takeSlot waits until a range may be read. Partitions are served in the order in
// which they ask, and each asks for one slot at a time.
func (e *Engine) takeSlot(ctx context.Context, indexBytes int64, rescue bool) (release func(), err error) {
	slots := e.uploads
	indexBytes = min(indexBytes, indexMemory)
	if rescue || indexBytes < smallIndex {
		indexBytes = 0
	} else if err := e.indexes.Acquire(ctx, indexBytes); err != nil {
		return nil, err
	}
	if !slots.TryAcquire(1) {
		if rescue {
			slots = e.rescues
		}
		if err := slots.Acquire(ctx, 1); err != nil {
			e.indexes.Release(indexBytes)
			return nil, err
		}
	}
	return func() { slots.Release(1); e.indexes.Release(indexBytes) }, nil
}
