package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

const parallelDeletes = 8

// An empty version would read as "absent" in the caller's next write.
var errNoVersion = errors.New("the store's answer names no version")

func (s *bucket) Put(ctx context.Context, key string, body io.Reader, limit int64) error {
	return s.wrapError("put", key, s.put(ctx, key, s.pool.Stream(key, body, limit)))
}

func (s *bucket) put(ctx context.Context, key string, stream *parts.Stream) error {
	if err := keys.Check(key); err != nil {
		return err
	}
	first, err := stream.Next(ctx)
	if err != nil {
		return err
	}
	defer first.Release()
	if !stream.Done() {
		return s.service.WriteParts(ctx, s.prefix+key, first, stream)
	}
	return s.retries.Do(ctx, func() error { return s.service.Write(ctx, s.prefix+key, first) })
}

func (s *bucket) PutIf(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	if err := keys.Check(key); err != nil {
		return store.Absent, s.wrapError("put", key, err)
	}
	part := parts.Of(data)
	defer part.Release()
	version, err := Retry(ctx, s.retries, func() (store.Version, error) {
		return s.service.WriteIf(ctx, s.prefix+key, part, expected)
	})
	switch {
	case errors.Is(err, store.ErrNotFound):
		err = fmt.Errorf("%w: it no longer exists", store.ErrConflict)
	case err == nil && version == store.Absent:
		err = errNoVersion
	}
	return version, s.wrapError("put", key, err)
}

func (s *bucket) Delete(ctx context.Context, names ...string) error {
	full := make([]string, len(names))
	for i, key := range names {
		if err := keys.Check(key); err != nil {
			return s.wrapError("delete", key, err)
		}
		full[i] = s.prefix + key
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDeletes)
	for batch := range slices.Chunk(full, s.deleteBatch) {
		group.Go(func() error { return s.delete(ctx, batch) })
	}
	return group.Wait()
}

func (s *bucket) delete(ctx context.Context, batch []string) error {
	err := s.retries.Do(ctx, func() error { return s.service.Delete(ctx, batch) })
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	what := batch[0][len(s.prefix):]
	if len(batch) > 1 {
		what += fmt.Sprintf(" and %d more", len(batch)-1)
	}
	return s.wrapError("delete", what, err)
}

func (s *bucket) Abort(ctx context.Context, upload store.Upload) error {
	err := keys.Check(upload.Key)
	if err == nil {
		full := store.Upload{Key: s.prefix + upload.Key, ID: upload.ID}
		err = s.retries.Do(ctx, func() error { return s.service.Abort(ctx, full) })
	}
	return s.wrapError("abort the upload of", upload.Key, err)
}
