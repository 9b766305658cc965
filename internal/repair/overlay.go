package repair

import (
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/store"
)

// overlay is the archive's store as it will be once some of the copy's objects are in it.
// So a dry run plans as the real one does, and a plan can be checked before its objects are fetched.
type overlay struct {
	store.Store
	from store.Store

	mu sync.Mutex
	// lent has the sizes of the objects that are read from the copy.
	lent map[string]int64
}

func (o *overlay) lend(key string, size int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lent[key] = size
}

// release ends the loans under a prefix.
func (o *overlay) release(prefix string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.lent, func(key string, _ int64) bool { return strings.HasPrefix(key, prefix) })
}

func (o *overlay) storeOf(key string) store.Store {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, isLent := o.lent[key]; isLent {
		return o.from
	}
	return o.Store
}

func (o *overlay) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	return o.storeOf(key).Get(ctx, key)
}

func (o *overlay) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	return o.storeOf(key).GetRange(ctx, key, offset, length)
}

func (o *overlay) lentUnder(prefix string) (objects []store.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, size := range o.lent {
		if strings.HasPrefix(key, prefix) {
			objects = append(objects, store.Object{Key: key, Size: size})
		}
	}
	slices.SortFunc(objects, func(a, b store.Object) int { return strings.Compare(a.Key, b.Key) })
	return objects
}

func (o *overlay) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		lent := o.lentUnder(prefix)
		for object, err := range o.Store.List(ctx, prefix) {
			replaced := false
			for ; err == nil && len(lent) > 0 && lent[0].Key <= object.Key; lent = lent[1:] {
				replaced = lent[0].Key == object.Key
				if !yield(lent[0], nil) {
					return
				}
			}
			if !replaced && !yield(object, err) || err != nil {
				return
			}
		}
		for _, object := range lent {
			if !yield(object, nil) {
				return
			}
		}
	}
}

// ListFolder keeps the store's own cheap way to find folders. That is done before any loan.
func (o *overlay) ListFolder(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return inventory.Children(ctx, o.Store, prefix)
}
