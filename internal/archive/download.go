package archive

import (
	"context"
	"math"
	"path"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/quota"
)

const (
	// maxDownloads and maxRecordReads bound the connections to the store. Manifests
	// and pages have their own, so that they never wait behind logs.
	maxDownloads, maxRecordReads = 64, 64
	// maxIndexBytes bounds the indexes on their way, which the cache does not count yet.
	maxIndexBytes = 16 << 20
)

// downloads reads logs and indexes, within the read rate.
type downloads struct {
	slots, recordSlots, indexBytes *semaphore.Weighted
	quota                          *quota.Quota
}

func newDownloads(q *quota.Quota) downloads {
	return downloads{
		slots: semaphore.NewWeighted(maxDownloads), recordSlots: semaphore.NewWeighted(maxRecordReads),
		indexBytes: semaphore.NewWeighted(maxIndexBytes), quota: q,
	}
}

// bytesPer returns the bytes that the read rate allows in a time, and at least a small block's.
func (d downloads) bytesPer(period time.Duration) int64 {
	rate := d.quota.Rate()
	if rate == 0 {
		return math.MaxInt64
	}
	return max(int64(float64(rate)*period.Seconds()), minBlockSize)
}

// Admit implements [entry.Throttle]. It keeps each request to a quarter of a second of
// the read rate: a store sends what was asked for at once, however slowly it is read.
func (d downloads) Admit(ctx context.Context, key string, wanted int64) (allowed int64, done func(), _ error) {
	allowed = min(wanted, d.bytesPer(time.Second/4))
	// Partitions share the rate equally, and each is one directory.
	if err := d.quota.Wait(ctx, path.Dir(key), int(allowed)); err != nil {
		return 0, nil, err
	}
	if err := d.slots.Acquire(ctx, 1); err != nil {
		return 0, nil, err
	}
	return allowed, func() { d.slots.Release(1) }, nil
}

func (d downloads) readIndex(ctx context.Context, index entry.Object, position, length int64) ([]byte, error) {
	weight := min(length, maxIndexBytes)
	if err := d.indexBytes.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	defer d.indexBytes.Release(weight)
	return index.Throttled(d).Read(ctx, position, length)
}

// readRecord reads a manifest or a page once a connection is free.
func readRecord[T any](ctx context.Context, d downloads, read func(context.Context) (T, error)) (none T, _ error) {
	if err := d.recordSlots.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer d.recordSlots.Release(1)
	return read(ctx)
}
