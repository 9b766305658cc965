package file

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// leastUncached is the size from which an object stays out of the page cache. Smaller ones are soon read again.
const leastUncached = 1 << 20

func (d *directory) Put(ctx context.Context, key string, body io.Reader, limit int64) error {
	return d.withKey(ctx, "put", key, func(root *os.Root) error {
		space, stream := reserveOf(root), d.pool.Stream(key, body, limit)
		publish := func(temp string) error { return overwrite(ctx, root, temp, key) }
		if !store.MayUseReserve(ctx) {
			fill := func(f *os.File) error {
				var w io.Writer = f
				if limit >= leastUncached {
					w = uncached(f)
				}
				return copyStream(ctx, refillingWriter{ctx, w, space}, stream)
			}
			return space.writeWithout(ctx, func() error { return write(root, key, fill, publish) })
		}
		var data bytes.Buffer // It may have to be written more than once.
		if err := copyStream(ctx, &data, stream); err != nil {
			return err
		}
		return space.writeWith(ctx, func() error { return write(root, key, writeBytes(data.Bytes()), publish) })
	})
}

// refillingWriter fails a write that has taken space which the reserve released.
type refillingWriter struct {
	ctx   context.Context
	temp  io.Writer
	space reserve
}

func (w refillingWriter) Write(p []byte) (int, error) {
	n, err := w.temp.Write(p)
	if err != nil {
		return n, err
	}
	return n, w.space.refill(w.ctx)
}

func writeBytes(data []byte) func(*os.File) error {
	return func(f *os.File) error {
		_, err := f.Write(data)
		return err
	}
}

func copyStream(ctx context.Context, w io.Writer, stream *parts.Stream) error {
	for !stream.Done() {
		part, err := stream.Next(ctx)
		if err != nil {
			return err
		}
		_, err = part.WriteTo(w)
		part.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

func overwrite(ctx context.Context, root *os.Root, temp, key string) error {
	for {
		if err := root.Link(temp, key); !errors.Is(err, fs.ErrExist) {
			return err
		}
		old, err := lock(ctx, root, key)
		if err == nil {
			return errors.Join(root.Rename(temp, key), old.Close())
		}
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		// Either it was deleted just now, or it is no object at all.
		if info, err := root.Lstat(key); err == nil && !info.Mode().IsRegular() {
			return &fs.PathError{Op: "replace", Path: key, Err: syscall.EEXIST}
		}
	}
}

func (d *directory) PutIf(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	err := d.withKey(ctx, "put", key, func(root *os.Root) error {
		put := func() error {
			return write(root, key, writeBytes(data), func(temp string) error { return compareAndSwap(ctx, root, temp, key, expected) })
		}
		// A replacement gives back about as much as it takes.
		if expected != store.Absent || store.MayUseReserve(ctx) {
			return reserveOf(root).writeWith(ctx, put)
		}
		return reserveOf(root).writeWithout(ctx, put)
	})
	if err != nil {
		return store.Absent, err
	}
	return versionOf(data), nil
}

func compareAndSwap(ctx context.Context, root *os.Root, temp, key string, expected store.Version) error {
	if expected == store.Absent {
		err := root.Link(temp, key) // Unlike a rename, it fails if the name is taken.
		if errors.Is(err, fs.ErrExist) {
			return store.ErrConflict
		}
		return err
	}
	old, err := lock(ctx, root, key)
	if errors.Is(err, store.ErrNotFound) {
		return store.ErrConflict
	} else if err != nil {
		return err
	}
	defer old.Close()
	data, err := io.ReadAll(old)
	if err != nil {
		return err
	}
	if versionOf(data) != expected {
		return store.ErrConflict
	}
	return root.Rename(temp, key)
}

func (d *directory) Delete(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return d.wrapError("delete", key, err)
		}
	}
	for i, key := range keys {
		lastInDir := i == len(keys)-1 || path.Dir(keys[i+1]) != path.Dir(key)
		err := d.withKey(ctx, "delete", key, func(root *os.Root) error {
			if err := remove(ctx, root, key); err != nil || !lastInDir {
				return err
			}
			prune(root, key)
			return syncParents(root, key)
		})
		if err != nil {
			return err
		}
	}
	// The reserve has the first claim on what was freed. If this fails, the next upload reports why.
	_ = d.withRoot(ctx, func(root *os.Root) error {
		space := reserveOf(root)
		space.wanted = space.wanted && store.MayUseReserve(ctx) // A mere probe leaves nothing behind.
		return space.refill(ctx)
	})
	return nil
}

func remove(ctx context.Context, root *os.Root, key string) error {
	old, err := lock(ctx, root, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer old.Close()
	return root.Remove(key)
}

func (d *directory) Abort(ctx context.Context, upload store.Upload) error {
	return d.withKey(ctx, "abort the upload of", upload.Key, func(root *os.Root) error {
		temp := tempName(upload)
		if parsed, ok := parseTempName(temp); !ok || parsed != upload {
			return nil // No upload ever had this id.
		}
		if err := root.Remove(temp); err != nil && !missing(err) {
			return err
		}
		prune(root, temp)
		return nil
	})
}
