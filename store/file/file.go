// Package file is a store in a directory, with one file for each object. Any
// number of processes may share it. The file system needs hard links and flock.
// When space runs low, the store holds a little back, so that deletions can be
// committed once it is full. See [store.WithReserve].
package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// The archive is as private as the broker's logs should be.
const (
	dirMode  = 0o750
	fileMode = 0o640
)

// Config says where a store is. Only Path is required.
type Config struct {
	Path string
	// Create creates the directory if it is missing.
	Create bool
	// MaxMemory is for all uploads; their parts get half. Zero means 96 MiB.
	MaxMemory int64
}

type directory struct {
	path string
	// identity tells the directory from the empty mount point that an
	// unmounted volume leaves at its path.
	identity fs.FileInfo
	pool     *parts.Pool
}

// Open returns the store, after checking that its directory can be read.
func Open(c Config) (store.Store, error) {
	d, err := open(c)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("open %s: %w: the directory does not exist; check the path", c.Path, store.ErrNoBucket)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("open %s: %w: %w; check its owner and mode", c.Path, store.ErrDenied, err)
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", c.Path, err)
	}
	return d, nil
}

func open(c Config) (d *directory, err error) {
	d = &directory{}
	d.pool, err = parts.NewPool(c.MaxMemory)
	if err != nil {
		return nil, err
	}
	if c.Path == "" {
		return nil, fs.ErrNotExist
	}
	d.path, err = filepath.Abs(c.Path)
	if err != nil {
		return nil, err
	}
	if c.Create {
		if err := createDurably(d.path); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	d.identity, err = root.Stat(".")
	return d, err
}

func createDurably(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := createDurably(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncAndClose(os.Open(parent))
}

// withRoot runs do inside the directory, which no key or symbolic link can leave.
func (d *directory) withRoot(ctx context.Context, do func(*os.Root) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	root, err := os.OpenRoot(d.path)
	if missing(err) {
		return store.ErrNoBucket
	} else if err != nil {
		return err
	}
	defer root.Close()
	if err := d.checkIdentity(root.Stat(".")); err != nil {
		return err
	}
	err = do(root)
	// What was missing may have gone with the whole directory.
	if gone := d.checkIdentity(os.Stat(d.path)); gone != nil {
		return gone
	}
	return err
}

func (d *directory) checkIdentity(info fs.FileInfo, err error) error {
	switch {
	case missing(err):
		return store.ErrNoBucket
	case err == nil && !os.SameFile(info, d.identity):
		return fmt.Errorf("%w: the directory was replaced or unmounted since it was opened", store.ErrNoBucket)
	}
	return err
}

// withKey is withRoot for one object. Its error names the verb and the file.
func (d *directory) withKey(ctx context.Context, verb, key string, do func(*os.Root) error) error {
	err := checkKey(key)
	if err == nil {
		err = d.withRoot(ctx, do)
	}
	return d.wrapError(verb, key, err)
}

func (d *directory) wrapError(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		err = fmt.Errorf("%w: %w", store.ErrDenied, err)
	}
	return fmt.Errorf("%s %s/%s: %w", verb, d.path, key, err)
}

// Now is this machine's time: asking the file system would take a write.
func (d *directory) Now(ctx context.Context) (time.Time, error) {
	if err := d.withRoot(ctx, func(*os.Root) error { return nil }); err != nil {
		return time.Time{}, d.wrapError("read the clock of", "", err)
	}
	return time.Now(), nil
}

func checkKey(key string) error {
	if strings.HasSuffix(key, tempSuffix) {
		return fmt.Errorf("invalid key: the suffix %s is reserved", tempSuffix)
	}
	if top, _, _ := strings.Cut(key, "/"); top == reserveDir {
		return fmt.Errorf("invalid key: the directory %s is reserved", reserveDir)
	}
	return keys.Check(key)
}

// missing includes a path that leads through a file.
func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func syncAndClose(f *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
