package uploader

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// maxUploads is how many segments are read at once, over all partitions.
	// The store's own pool bounds the bytes that they have in memory.
	maxUploads = 16
	// maxRescues is how many more are read of segments that Kafka has deleted,
	// so that those never wait behind a backlog.
	maxRescues = 4
	// indexMemory bounds the indexes that are being built, which grow in memory.
	// One under smallIndex is not counted, so that it never waits for large ones.
	indexMemory, smallIndex = 10 << 20, 256 << 10
)

// engine is what the passes over all partitions share.
type engine struct {
	archive                   *manifest.Archive
	uploads, rescues, indexes *semaphore.Weighted
	quota                     *quota.Quota

	started, storeStarted time.Time
}

func newEngine(ctx context.Context, archive *manifest.Archive, uploadRate *quota.Quota) (*engine, error) {
	e := &engine{
		archive: archive, quota: uploadRate,
		uploads: semaphore.NewWeighted(maxUploads), rescues: semaphore.NewWeighted(maxRescues), indexes: semaphore.NewWeighted(indexMemory),
	}
	var err error
	if e.storeStarted, err = archive.Store().Now(ctx); err != nil {
		return nil, fmt.Errorf("read the store's clock: %w", err)
	}
	e.started = time.Now()
	return e, nil
}

// stamp returns the later of this machine's time and the store's. Ages and
// graces count from stamps, so a slow clock must not make one early.
func (e *engine) stamp() time.Time {
	now := time.Now()
	if byStore := e.storeStarted.Add(now.Sub(e.started)); byStore.After(now) {
		now = byStore
	}
	return now.UTC().Truncate(time.Millisecond)
}

// takeSlot waits until a piece may be read. Partitions get their turns in the
// order in which they ask, and each asks for one slot at a time.
func (e *engine) takeSlot(ctx context.Context, indexBytes int64, rescue bool) (release func(), err error) {
	slots := e.uploads
	if indexBytes = min(indexBytes, indexMemory); rescue || indexBytes < smallIndex {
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

// contained turns a panic into an error, so that it fails one partition only.
func contained(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic, please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}
