package uploader

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/store"
)

// countingStore counts what is asked of a store. An operation is one count, however
// many parts, pages or retries it takes.
type countingStore struct {
	store.Store
	put, putIf, get, list, delete, now operation
}

type operation struct{ requests, errors prometheus.Counter }

// classedStore is a store that can be asked about storage classes.
type classedStore interface {
	store.Store
	store.ColdLister
}

func (m *metrics) count(s store.Store) classedStore {
	of := func(name string) operation {
		return operation{m.storeRequests.WithLabelValues(name), m.storeErrors.WithLabelValues(name)}
	}
	c := &countingStore{s, of("put"), of("put_if"), of("get"), of("list"), of("delete"), of("time")}
	if folders, ok := s.(store.FolderLister); ok {
		return countingFolderStore{c, folders}
	}
	return c
}

// countingFolderStore is countingStore for a store that can list folders, so that counting does not hide that.
type countingFolderStore struct {
	*countingStore
	folders store.FolderLister
}

func (c countingFolderStore) ListFolder(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return countListing(ctx, c.list, c.folders.ListFolder(ctx, prefix))
}

// ListCold finds nothing in a store that has no classes.
func (c *countingStore) ListCold(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	lister, ok := c.Store.(store.ColdLister)
	if !ok {
		return func(func(store.Object, error) bool) {}
	}
	return countListing(ctx, c.list, lister.ListCold(ctx, prefix))
}

func (c *countingStore) WritesCold() bool {
	lister, ok := c.Store.(store.ColdLister)
	return ok && lister.WritesCold()
}

// done counts an operation. A missing key, a lost race and an upload that a
// sweep aborted are answers, and not errors of the store.
func (o operation) done(ctx context.Context, err error) error {
	o.requests.Inc()
	answered := errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrAborted)
	if err != nil && !answered && !errors.Is(ctx.Err(), context.Canceled) {
		o.errors.Inc()
	}
	return err
}

func (c *countingStore) Put(ctx context.Context, key string, body io.Reader, limit int64) error {
	err := c.Store.Put(ctx, key, body, limit)
	if ingest.AsDamage(err) != nil || errors.Is(err, iotimeout.ErrTimeout) {
		c.put.requests.Inc() // the disk failed it
		return err
	}
	return c.put.done(ctx, err)
}

func (c *countingStore) PutIf(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	version, err := c.Store.PutIf(ctx, key, data, expected)
	return version, c.putIf.done(ctx, err)
}

func (c *countingStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	data, version, err := c.Store.Get(ctx, key)
	return data, version, c.get.done(ctx, err)
}

func (c *countingStore) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body, err := c.Store.GetRange(ctx, key, offset, length)
	return body, c.get.done(ctx, err)
}

func (c *countingStore) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return countListing(ctx, c.list, c.Store.List(ctx, prefix))
}

func (c *countingStore) Unfinished(ctx context.Context, prefix string) iter.Seq2[store.Upload, error] {
	return countListing(ctx, c.list, c.Store.Unfinished(ctx, prefix))
}

func (c *countingStore) Delete(ctx context.Context, keys ...string) error {
	return c.delete.done(ctx, c.Store.Delete(ctx, keys...))
}

func (c *countingStore) Abort(ctx context.Context, upload store.Upload) error {
	return c.delete.done(ctx, c.Store.Abort(ctx, upload))
}

func (c *countingStore) Now(ctx context.Context) (time.Time, error) {
	now, err := c.Store.Now(ctx)
	return now, c.now.done(ctx, err)
}

func countListing[Item any](ctx context.Context, o operation, listing iter.Seq2[Item, error]) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		var last error
		for item, err := range listing {
			last = err
			if !yield(item, err) {
				break
			}
		}
		_ = o.done(ctx, last) // it was yielded
	}
}
