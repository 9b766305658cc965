package webhdfs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

var errStopped = errors.New("the caller stopped listing")

// tree is the store. It does its own listing, since a walk through directories
// cannot go on from a page's token without reading every level again.
type tree struct {
	store.Store
	service *service
	name    string
}

// child is a name in a directory. A folder's key ends in a slash, which sorts it where its keys belong.
type child struct {
	store.Object
	// uploadID is set for a temporary file, whose key is the one that it is written for.
	uploadID string
}

func (c child) isFolder() bool { return strings.HasSuffix(c.Key, "/") }

func (t *tree) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return listing(ctx, t, prefix, keys.CheckPrefix(prefix), t.walk, objectOf)
}

func (t *tree) ListFolder(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return listing(ctx, t, prefix, keys.CheckFolder(prefix), t.visitChildren, objectOf)
}

func (t *tree) Unfinished(ctx context.Context, prefix string) iter.Seq2[store.Upload, error] {
	return listing(ctx, t, prefix, keys.CheckPrefix(prefix), t.walk, uploadOf)
}

func objectOf(c child) (store.Object, bool) { return c.Object, c.uploadID == "" }

func uploadOf(c child) (store.Upload, bool) {
	return store.Upload{Key: c.Key, ID: c.uploadID}, c.uploadID != ""
}

func listing[T store.Object | store.Upload](
	ctx context.Context, t *tree, prefix string, invalid error,
	traverse func(context.Context, string, func(child) error) error, pick func(child) (T, bool),
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := invalid
		if err == nil {
			err = traverse(ctx, prefix, func(c child) error {
				if item, ok := pick(c); ok && !yield(item, nil) {
					return errStopped
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			var none T
			yield(none, fmt.Errorf("list %s/%s: %w", t.name, prefix, err))
		}
	}
}

// walk visits the files at any depth whose keys start with prefix, in byte order.
func (t *tree) walk(ctx context.Context, prefix string, visit func(child) error) error {
	return t.visitChildren(ctx, prefix, func(c child) error {
		if c.isFolder() {
			return t.walk(ctx, c.Key, visit)
		}
		return visit(c)
	})
}

// visitChildren visits what starts with prefix in the folder where prefix ends, in byte order.
// That is not quite the NameNode's, so a child waits while a later page could have one before it.
func (t *tree) visitChildren(ctx context.Context, prefix string, visit func(child) error) error {
	folder, start := path.Split(prefix)
	var waiting []child
	for p, err := range pages(ctx, t.readPage, pathOf(folder), startingWith(escaper.Replace(start))) {
		if err != nil {
			return err
		}
		for _, f := range p.files {
			if c, ok := childOf(folder, f); ok && strings.HasPrefix(c.Key, prefix) {
				waiting = append(waiting, c)
			}
		}
		slices.SortFunc(waiting, func(a, b child) int { return strings.Compare(a.Key, b.Key) })
		settled := folder + plainStart(p.next)
		for len(waiting) > 0 && (p.next == "" || waiting[0].Key <= settled) {
			if err := visit(waiting[0]); err != nil {
				return err
			}
			waiting = waiting[1:]
		}
	}
	return nil
}

func (t *tree) readPage(ctx context.Context, dir string, names nameRange, after string) (page, error) {
	return remote.Retry(ctx, t.service.retries, func() (page, error) {
		return t.service.readPage(ctx, dir, names, after)
	})
}

// plainStart returns the start of name that sorts the same in HDFS and in keys.
// No name that a NameNode lists after name has a key before it.
func plainStart(name string) string {
	if end := strings.IndexFunc(name, func(c rune) bool { return c <= '%' || c >= utf8.RuneSelf }); end >= 0 {
		return name[:end]
	}
	return name
}

// childOf is false for what the store could not have written.
func childOf(folder string, f file) (child, bool) {
	name, id, isTemp := parseTemp(f.name)
	if !isTemp || f.isDir {
		name, id = f.name, ""
	}
	component, ok := componentOf(name)
	if f.isDir {
		return child{Object: store.Object{Key: folder + component + "/"}}, ok
	}
	return child{Object: store.Object{Key: folder + component, Size: f.size}, uploadID: id}, ok
}
