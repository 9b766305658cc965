package file

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
)

var errStopped = errors.New("the caller stopped listing")

func (d *directory) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return list(ctx, d, prefix, func(file store.Object) (store.Object, bool) {
		return file, checkKey(file.Key) == nil
	})
}

func (d *directory) Unfinished(ctx context.Context, prefix string) iter.Seq2[store.Upload, error] {
	return list(ctx, d, prefix, func(file store.Object) (store.Upload, bool) {
		upload, ok := parseTempName(file.Key)
		return upload, ok && strings.HasPrefix(upload.Key, prefix)
	})
}

func (d *directory) ListFolder(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		var children []store.Object
		err := keys.CheckFolder(prefix)
		if err == nil {
			err = d.withRoot(ctx, func(root *os.Root) (err error) {
				children, err = readDir(root, prefix, prefix)
				return err
			})
		}
		if err != nil {
			yield(store.Object{}, d.wrapError("list", prefix, err))
			return
		}
		for _, child := range children {
			isFolder := strings.HasSuffix(child.Key, "/")
			if (isFolder || checkKey(child.Key) == nil) && !yield(child, nil) {
				return
			}
		}
	}
}

func list[T store.Object | store.Upload](
	ctx context.Context, d *directory, prefix string, pick func(store.Object) (T, bool),
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		stopped := false
		visit := func(file store.Object) error {
			if item, ok := pick(file); ok && !yield(item, nil) {
				stopped = true
				return errStopped
			}
			return context.Cause(ctx)
		}
		err := keys.CheckPrefix(prefix)
		if err == nil {
			dir, _ := path.Split(prefix)
			err = d.withRoot(ctx, func(root *os.Root) error { return walk(root, dir, prefix, visit) })
		}
		if err != nil && !stopped {
			var none T
			yield(none, d.wrapError("list", prefix, err))
		}
	}
}

// walk visits the files under dir that start with prefix, in byte order. dir is
// empty or ends in a slash.
func walk(root *os.Root, dir, prefix string, visit func(store.Object) error) error {
	children, err := readDir(root, dir, prefix)
	if err != nil {
		return err
	}
	for _, child := range children {
		if strings.HasSuffix(child.Key, "/") {
			err = walk(root, child.Key, prefix, visit)
		} else {
			err = visit(child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readDir ends a directory's name in a slash, which sorts it where its keys belong.
func readDir(root *os.Root, dir, prefix string) ([]store.Object, error) {
	entries, err := fs.ReadDir(root.FS(), path.Clean(dir))
	if missing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var children []store.Object
	for _, entry := range entries {
		name := dir + entry.Name()
		// A volume's own lost+found is closed to all but root.
		if !strings.HasPrefix(name, prefix) || keys.Check(name) != nil || name == "lost+found" || name == reserveDir {
			continue
		}
		switch info, err := entry.Info(); {
		case missing(err):
		case err != nil:
			return nil, err
		case info.IsDir():
			children = append(children, store.Object{Key: name + "/"})
		case info.Mode().IsRegular():
			children = append(children, store.Object{Key: name, Size: info.Size()})
		}
	}
	slices.SortFunc(children, func(a, b store.Object) int { return strings.Compare(a.Key, b.Key) })
	return children, nil
}
