package uploader

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// mergeWindDown is how long a request that a merge must finish may go on, once the merge is cancelled.
	mergeWindDown = 5 * time.Second
	// mergeReads is the quota's key for them.
	mergeReads = "merge"
)

// archiveForMerging returns the archive on a [mergeStore]. Only the one merge that runs may call it.
func (c *connection) archiveForMerging(ctx context.Context, rate *quota.Quota) (*manifest.Archive, error) {
	if c.merging != nil {
		return c.merging, nil
	}
	own := c.engine.Archive
	archive, err := manifest.Open(ctx, mergeStore{own.Store(), c.classes, rate}, own.Cluster())
	if err != nil {
		return nil, err
	}
	record, err := own.Record(ctx)
	if err != nil {
		return nil, err
	}
	if record.ID != archive.ID() {
		return nil, fmt.Errorf("%w: the archive was replaced while it was in use", manifest.ErrNoArchive)
	}
	c.merging = archive
	return archive, nil
}

// mergeStore is the store as a merge uses it. Reads count against the upload rate, and
// a cancellation leaves neither a commit in doubt nor objects that nothing names.
type mergeStore struct {
	store.Store
	store.ColdLister
	rate *quota.Quota
}

func (s mergeStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	data, version, err := s.Store.Get(ctx, key)
	for left := len(data); left > 0 && err == nil; {
		step := min(left, s.rate.Step()) // A larger lump would keep uploads waiting.
		left, err = left-step, s.rate.Wait(ctx, mergeReads, step)
	}
	return data, version, err
}

func (s mergeStore) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body, err := s.Store.GetRange(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	return pacedBody{body, ctx, s.rate}, nil
}

// PutIf waits for its answer. A commit that was broken off could land later, and void the upload that comes next.
func (s mergeStore) PutIf(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	if err := ctx.Err(); err != nil {
		return store.Absent, err
	}
	ctx, done := outlast(ctx, mergeWindDown)
	defer done()
	return s.Store.PutIf(ctx, key, data, expected)
}

func (s mergeStore) Delete(ctx context.Context, keys ...string) error {
	ctx, done := outlast(ctx, mergeWindDown)
	defer done()
	return s.Store.Delete(ctx, keys...)
}

// outlast returns a context that ends a while after ctx does.
func outlast(ctx context.Context, by time.Duration) (_ context.Context, done func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		sleep(longer, by)
		cancel()
	})
	return longer, func() { stop(); cancel() }
}

type pacedBody struct {
	io.ReadCloser
	ctx  context.Context
	rate *quota.Quota
}

func (b pacedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), b.rate.Step())])
	if err := b.rate.Wait(b.ctx, mergeReads, n); err != nil {
		return 0, err
	}
	return n, err
}
