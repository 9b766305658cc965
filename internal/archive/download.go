package archive

import (
	"context"
	"path"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/quota"
)

// maxDownloads bounds the connections, and the memory that the cache does not count yet.
const maxDownloads = 32

// downloads reads logs and indexes, within the read rate.
type downloads struct {
	slots *semaphore.Weighted
	quota *quota.Quota
}

// bytesPer returns the bytes that the read rate allows in a time. High rates, and
// none, count as about 100 MiB/s.
func (d downloads) bytesPer(period time.Duration) int64 {
	const step = 10 * time.Millisecond
	return int64(d.quota.Step()) * int64(period) / int64(step)
}

// read keeps each request to a quarter of a second of the read rate: a store
// sends what was asked for at once, however slowly it is read.
func (d downloads) read(ctx context.Context, object entry.Object, position, length int64) (data []byte, _ error) {
	for done := int64(0); done < length; {
		n := min(length-done, d.bytesPer(time.Second/4))
		err := d.admit(ctx, object, n, func() error {
			if data == nil { // only now, or those that wait would hold memory
				data = make([]byte, length)
			}
			return object.ReadRange(ctx, position+done, data[done:done+n])
		})
		if err != nil {
			return nil, err
		}
		done += n
	}
	return data, nil
}

// admit runs a request for so many bytes, once the read rate and a free slot allow it.
func (d downloads) admit(ctx context.Context, object entry.Object, length int64, request func() error) error {
	// Partitions share the rate equally, and each is one directory.
	if err := d.quota.Wait(ctx, path.Dir(object.Key), int(length)); err != nil {
		return err
	}
	if err := d.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.slots.Release(1)
	return request()
}
