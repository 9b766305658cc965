package remote

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
)

const pageSize = 1000

var errRepeatedPage = errors.New("the store gave the same page twice")

func (s *bucket) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return list(ctx, s, prefix, s.service.List, func(o *store.Object) bool {
		return s.makeRelative(&o.Key, prefix) && keys.Check(o.Key) == nil
	})
}

func (s *bucket) ListCold(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	fetchPage := func(ctx context.Context, query Query) (Page[store.Object], error) {
		query.OnlyCold = true
		return s.service.List(ctx, query)
	}
	return list(ctx, s, prefix, fetchPage, func(o *store.Object) bool {
		return s.makeRelative(&o.Key, prefix) && keys.Check(o.Key) == nil
	})
}

func (s *bucket) WritesCold() bool { return s.writesCold }

func (s *bucket) Unfinished(ctx context.Context, prefix string) iter.Seq2[store.Upload, error] {
	return list(ctx, s, prefix, s.service.Unfinished, func(u *store.Upload) bool {
		return s.makeRelative(&u.Key, prefix) && keys.Check(u.Key) == nil
	})
}

func (s *bucket) ListFolder(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	fetchPage := func(ctx context.Context, query Query) (Page[store.Object], error) {
		query.Delimiter = "/"
		return s.service.List(ctx, query)
	}
	return func(yield func(store.Object, error) bool) {
		if err := keys.CheckFolder(prefix); err != nil {
			yield(store.Object{}, s.wrapError("list", prefix, err))
			return
		}
		seen := map[string]bool{} // A service may name a folder again on its next page.
		list(ctx, s, prefix, fetchPage, func(o *store.Object) bool {
			if !s.makeRelative(&o.Key, prefix) || o.Key == prefix || seen[o.Key] {
				return false
			}
			name, isFolder := strings.CutSuffix(o.Key, "/")
			if isFolder {
				seen[o.Key] = true
			}
			return keys.Check(name) == nil
		})(yield)
	}
}

// list yields the items that keep accepts, and may change. keep leaves out what
// the store could not have written, such as the folder markers of web consoles.
func list[T store.Object | store.Upload](
	ctx context.Context, s *bucket, prefix string,
	fetchPage func(context.Context, Query) (Page[T], error), keep func(*T) bool,
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query := Query{Prefix: s.prefix + prefix, Limit: pageSize}
		err := keys.CheckPrefix(prefix)
		for err == nil {
			var page Page[T]
			page, err = Retry(ctx, s.retries, func() (Page[T], error) { return fetchPage(ctx, query) })
			if err != nil {
				break
			}
			for _, item := range page.Items {
				if keep(&item) && !yield(item, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			if page.Next == query.Token {
				err = errRepeatedPage
			}
			query.Token = page.Next
		}
		var none T
		yield(none, s.wrapError("list", prefix, err))
	}
}

// makeRelative strips the store's own prefix from key. It is false for a key that is not under prefix.
func (s *bucket) makeRelative(key *string, prefix string) bool {
	relative, inStore := strings.CutPrefix(*key, s.prefix)
	*key = relative
	return inStore && strings.HasPrefix(relative, prefix)
}
