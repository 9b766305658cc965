// Package memstoretest is a [store.Store] in memory, for quick tests. Hooks
// around each request let a test block it, fail it, or lose its answer.
package memstoretest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/store"
)

// Store keeps its objects in a map. It is safe for concurrent use, and starts
// no goroutine, so it works under testing/synctest.
type Store struct {
	mu         sync.Mutex
	objects    map[string]object
	uploads    []store.Upload
	serial     int
	now        time.Time
	writesCold bool

	before, after Hook
	counts        map[Op]int
}

type object struct {
	data    []byte // never changed in place
	version store.Version
	cold    bool
}

var _ store.Store = (*Store)(nil)

// New returns an empty store.
func New() *Store { return &Store{objects: map[string]object{}, counts: map[Op]int{}} }

// Put implements [store.Store]. The hook before it runs before body is read.
func (s *Store) Put(ctx context.Context, key string, body io.Reader, limit int64) error {
	return s.request(ctx, Put, []string{key}, func() error {
		var data bytes.Buffer
		for chunk := make([]byte, 32<<10); ; {
			n, err := body.Read(chunk)
			data.Write(chunk[:n])
			switch {
			case err != nil && err != io.EOF: // a wrapped EOF is a failure
				return err
			case ctx.Err() != nil:
				return ctx.Err()
			case int64(data.Len()) > limit:
				return fmt.Errorf("the body is over its limit of %d bytes", limit)
			case err != nil:
				s.Write(key, data.Bytes())
				return nil
			}
		}
	})
}

// PutIf implements [store.Store].
func (s *Store) PutIf(ctx context.Context, key string, data []byte, expected store.Version) (version store.Version, err error) {
	err = s.request(ctx, PutIf, []string{key}, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.objects[key].version != expected {
			return store.ErrConflict
		}
		version = s.write(key, data)
		return nil
	})
	if err != nil {
		return store.Absent, err
	}
	return version, nil
}

func (s *Store) write(key string, data []byte) store.Version {
	s.serial++
	s.objects[key] = object{data: bytes.Clone(data), version: store.Version(strconv.Itoa(s.serial))}
	return s.objects[key].version
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	o, err := s.get(ctx, Get, key)
	if err != nil {
		return nil, store.Absent, err
	}
	return bytes.Clone(o.data), o.version, nil
}

// GetRange implements [store.Store].
func (s *Store) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 || length < 0 {
		return nil, fmt.Errorf("%s: invalid range of %d bytes from %d", key, length, offset)
	}
	o, err := s.get(ctx, GetRange, key)
	if err != nil {
		return nil, err
	}
	if length > int64(len(o.data))-offset {
		return nil, fmt.Errorf("%s: %w", key, io.ErrUnexpectedEOF)
	}
	return io.NopCloser(bytes.NewReader(o.data[offset : offset+length])), nil
}

func (s *Store) get(ctx context.Context, op Op, key string) (o object, err error) {
	err = s.request(ctx, op, []string{key}, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		o = s.objects[key]
		if o.version == store.Absent {
			return store.ErrNotFound
		}
		return nil
	})
	return o, err
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return listing(ctx, s, List, prefix, func() (objects []store.Object) {
		for _, key := range slices.Sorted(maps.Keys(s.objects)) {
			if strings.HasPrefix(key, prefix) {
				objects = append(objects, store.Object{Key: key, Size: int64(len(s.objects[key].data))})
			}
		}
		return objects
	})
}

// ListFolder implements [store.FolderLister]. To hooks and counts it is a [List].
func (s *Store) ListFolder(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		return func(yield func(store.Object, error) bool) {
			yield(store.Object{}, fmt.Errorf("invalid folder %q", prefix))
		}
	}
	return listing(ctx, s, List, prefix, func() (children []store.Object) {
		for _, key := range slices.Sorted(maps.Keys(s.objects)) {
			rest, under := strings.CutPrefix(key, prefix)
			switch name, _, deeper := strings.Cut(rest, "/"); {
			case under && deeper:
				children = append(children, store.Object{Key: prefix + name + "/"})
			case under:
				children = append(children, store.Object{Key: key, Size: int64(len(s.objects[key].data))})
			}
		}
		return slices.Compact(children)
	})
}

// ListCold implements [store.ColdLister]. It yields what [Store.MakeCold] has named. To hooks and counts it is a [List].
func (s *Store) ListCold(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return listing(ctx, s, List, prefix, func() (objects []store.Object) {
		for _, key := range slices.Sorted(maps.Keys(s.objects)) {
			if o := s.objects[key]; o.cold && strings.HasPrefix(key, prefix) {
				objects = append(objects, store.Object{Key: key, Size: int64(len(o.data))})
			}
		}
		return objects
	})
}

// WritesCold implements [store.ColdLister]. It answers what [Store.SetWritesCold] has set.
func (s *Store) WritesCold() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writesCold
}

// Delete implements [store.Store]. The hooks run for each key.
func (s *Store) Delete(ctx context.Context, keys ...string) error {
	return s.request(ctx, Delete, keys, func() error {
		s.Remove(keys...)
		return nil
	})
}

// Unfinished implements [store.Store]. It yields what [Store.Plant] has put there.
func (s *Store) Unfinished(ctx context.Context, prefix string) iter.Seq2[store.Upload, error] {
	return listing(ctx, s, Unfinished, prefix, func() []store.Upload {
		return slices.DeleteFunc(slices.Clone(s.uploads), func(u store.Upload) bool { return !strings.HasPrefix(u.Key, prefix) })
	})
}

// Abort implements [store.Store].
func (s *Store) Abort(ctx context.Context, upload store.Upload) error {
	return s.request(ctx, Abort, []string{upload.Key}, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.uploads = slices.DeleteFunc(s.uploads, func(u store.Upload) bool { return u == upload })
		return nil
	})
}

// Now implements [store.Store].
func (s *Store) Now(ctx context.Context) (now time.Time, err error) {
	err = s.request(ctx, Now, []string{""}, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		now = s.now
		if now.IsZero() {
			now = time.Now()
		}
		return nil
	})
	return now, err
}

// listing makes one request, and yields what snapshot found under the lock.
func listing[T store.Object | store.Upload](ctx context.Context, s *Store, op Op, prefix string, snapshot func() []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var items []T
		err := s.request(ctx, op, []string{prefix}, func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			items = snapshot()
			return nil
		})
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
