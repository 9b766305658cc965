package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/store"
)

const (
	lockPoll = 2 * time.Millisecond
	// A lock is held for one comparison and one rename, so a holder that takes
	// this long is frozen.
	lockTimeout = 30 * time.Second
)

var errLockHeld = fmt.Errorf("another process has held the file's lock for %s", lockTimeout)

// lock returns the object's file, locked until it is closed. Whoever replaces
// or removes an object holds this lock. It is on the object itself, so there is
// no lock file to leave behind, and the kernel frees it if the holder dies.
func lock(ctx context.Context, root *os.Root, key string) (*os.File, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errLockHeld)
	defer cancel()
	return backoff.Retry(ctx, func() (*os.File, error) {
		f, err := root.OpenFile(key, os.O_RDWR, 0) // NFS locks only what is open for writing.
		if missing(err) || errors.Is(err, syscall.EISDIR) {
			err = store.ErrNotFound
		}
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		locked, err := tryLock(root, key, f)
		if locked {
			return f, nil
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, backoff.Permanent(err)
		}
		return nil, errLockHeld
	}, backoff.WithBackOff(backoff.NewConstantBackOff(lockPoll)))
}

func tryLock(root *os.Root, key string, f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("flock: %w", err)
	}
	// The last holder may have replaced the file since it was opened here.
	locked, err := f.Stat()
	if err != nil {
		return false, err
	}
	current, err := root.Stat(key)
	if missing(err) {
		return false, nil
	}
	return err == nil && os.SameFile(locked, current), err
}
