package file

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/store"
)

// A deletion is committed before it frees anything, so a full store could never
// be emptied. The reserve is space that is held back for such commits:
//
//   - A write that makes room, or replaces a record, removes slices of the
//     reserve until it fits.
//   - Any other write first makes the reserve whole, and does so again after each
//     piece that it writes. If it cannot, it fails and gives its space back. So
//     uploads never keep what was released.
//
// Slices are filled upwards and removed downwards, under one lock, so the last
// one shows whether all are there. Each also holds back an inode.
const (
	reserveDir  = "reserved+space" // No archive can have this name.
	reserveLock = reserveDir + "/lock"

	reserveSlices              = 16
	minSliceSize, maxSliceSize = 4 << 10, 256 << 10
	// The reserve of a small file system is one part in this many.
	reserveShare = 32

	// With more free than this, a store that has no reserve needs none yet.
	lowBytes, lowInodes = 1 << 30, 10_000

	// Pauses double, so a write waits about 2.5 seconds for others to give space back.
	firstSpacePause, spaceAttempts = 10 * time.Millisecond, 9
)

// reserve is that of one store, for the length of one request.
type reserve struct {
	root      *os.Root
	sliceSize int64
	// wanted says to create the reserve if there is none.
	wanted bool
}

func reserveOf(root *os.Root) reserve {
	r := reserve{root: root, sliceSize: maxSliceSize}
	var volume unix.Statfs_t
	// Some file systems fail this, and some state no limits. There only a failed write shows the need.
	if unix.Statfs(root.Name(), &volume) != nil {
		return r
	}
	if block := float64(volume.Bsize); volume.Blocks > 0 {
		share := int64(float64(volume.Blocks) * block / reserveShare / reserveSlices)
		r.sliceSize = min(max(share, minSliceSize), maxSliceSize)
		r.wanted = float64(volume.Bavail)*block < lowBytes
	}
	r.wanted = r.wanted || volume.Files > 0 && volume.Ffree < lowInodes
	return r
}

func sliceName(i int) string { return reserveDir + "/" + strconv.Itoa(i) }

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (r reserve) hasSlice(i int) bool {
	info, err := r.root.Lstat(sliceName(i))
	return err == nil && info.Size() >= r.sliceSize
}

// refill fills the reserve, if the store has one or wants one.
func (r reserve) refill(ctx context.Context) error {
	if _, err := r.root.Lstat(reserveDir); missing(err) && !r.wanted || r.hasSlice(reserveSlices-1) {
		return nil
	}
	err := r.fill(ctx)
	if err == nil || errors.Is(err, fs.ErrPermission) {
		return nil // Another user's reserve is no reason to stop archiving.
	}
	return fmt.Errorf("hold space back for deletions: %w", err)
}

func (r reserve) fill(ctx context.Context) error {
	if err := r.root.MkdirAll(reserveDir, dirMode); err != nil {
		return err
	}
	if err := r.root.WriteFile(reserveLock, nil, fileMode); err != nil {
		return err
	}
	held, err := lock(ctx, r.root, reserveLock)
	if err != nil {
		return err
	}
	defer held.Close()
	for i := 0; i < reserveSlices && err == nil; i++ {
		if !r.hasSlice(i) {
			err = r.writeSlice(i)
		}
	}
	return err
}

func (r reserve) writeSlice(i int) error {
	f, err := r.root.OpenFile(sliceName(i), os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	data := make([]byte, r.sliceSize)
	_, _ = rand.Read(data) // Never fails. A file system that compresses would give zeros no space.
	_, err = f.Write(data)
	return errors.Join(err, syncAndClose(f, nil))
}

// writeWithout runs a write that must leave the reserve alone.
func (r reserve) writeWithout(ctx context.Context, write func() error) error {
	err := r.refill(ctx)
	if err == nil {
		err = write()
	}
	if !outOfSpace(err) {
		return err
	}
	// A user's quota gives no warning. The failed write has just left some room.
	r.wanted = true
	_ = r.refill(ctx)
	return fmt.Errorf("%w: %w; add space, or make room with 'sediment trim' or a shorter retention", store.ErrFull, err)
}

// writeWith runs a write that may use the reserve, as often as it takes.
func (r reserve) writeWith(ctx context.Context, write func() error) error {
	err := write()
	if !outOfSpace(err) {
		return err
	}
	// What is released and not used goes back at once, before another program takes it.
	defer func() { _ = r.refill(ctx) }()
	// An upload under way may take what is released. It fails as soon as it has the lock.
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstSpacePause, Multiplier: 2, MaxInterval: time.Minute}
	_, err = backoff.Retry(ctx, func() (none struct{}, _ error) {
		err := r.releaseFor(ctx, write)
		if !outOfSpace(err) {
			return none, backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(spaceAttempts))
	if outOfSpace(err) {
		return fmt.Errorf("%w: %w; deleting needs a small write first, and no reserved space is left for it: "+
			"free %d KiB and %d inodes on this file system, by growing it or its quota or by moving other files away, "+
			"and run this again", store.ErrFull, err, reserveSlices*r.sliceSize>>10, reserveSlices)
	}
	return err
}

// releaseFor removes slices until write fits, or none is left.
func (r reserve) releaseFor(ctx context.Context, write func() error) error {
	held, err := lock(ctx, r.root, reserveLock)
	if errors.Is(err, store.ErrNotFound) {
		return write()
	} else if err != nil {
		return err
	}
	defer held.Close()
	err = write()
	for i := reserveSlices - 1; i >= 0 && outOfSpace(err); i-- {
		if r.root.Remove(sliceName(i)) == nil {
			err = write()
		}
	}
	return err
}
