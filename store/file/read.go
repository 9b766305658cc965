package file

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/sediment-kafka/sediment/store"
)

// versionOf hashes the content, because inodes are reused and times are coarse.
func versionOf(data []byte) store.Version {
	sum := sha256.Sum256(data)
	return store.Version(hex.EncodeToString(sum[:]))
}

func (d *directory) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	var data []byte
	err := d.withKey(ctx, "get", key, func(root *os.Root) (err error) {
		data, err = root.ReadFile(key)
		if missing(err) || errors.Is(err, syscall.EISDIR) {
			return store.ErrNotFound
		}
		return err
	})
	if err != nil {
		return nil, store.Absent, err
	}
	return data, versionOf(data), nil
}

func (d *directory) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 || length < 0 {
		return nil, d.wrapError("get", key, fmt.Errorf("invalid range of %d bytes at %d", length, offset))
	}
	r := &rangeReader{offset: offset, left: length}
	err := d.withKey(ctx, "get", key, func(root *os.Root) error { return r.open(root, key) })
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

type rangeReader struct {
	file         *os.File
	offset, left int64
}

func (r *rangeReader) open(root *os.Root, key string) (err error) {
	r.file, err = root.Open(key)
	if missing(err) {
		return store.ErrNotFound
	} else if err != nil {
		return err
	}
	info, err := r.file.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return store.ErrNotFound
	case r.left > 0 && r.left > info.Size()-r.offset:
		return fmt.Errorf("%w: it has %d bytes", io.ErrUnexpectedEOF, info.Size())
	}
	return nil
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.file.ReadAt(p[:min(int64(len(p)), r.left)], r.offset)
	r.offset += int64(n)
	r.left -= int64(n)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("read %s: %w", r.file.Name(), io.ErrUnexpectedEOF)
	}
	return n, err
}

func (r *rangeReader) Close() error { return r.file.Close() }
