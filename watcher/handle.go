package watcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

// handle is one inode, and the descriptor that keeps it readable. The descriptor
// is open while it is wanted or in use.
type handle struct {
	holder   *Holder
	identity fs.FileInfo
	topicID  string
	logDir   string

	// The holder's lock guards these. All disks share it, so no system call is made under it.
	path    string
	file    *os.File
	wanted  bool
	readers int
	evicted bool
}

func (h *Holder) newHandle(f listed, topicID string) *handle {
	return &handle{holder: h, identity: f.info, topicID: topicID, logDir: filepath.Dir(filepath.Dir(f.path)), path: f.path}
}

// update makes a change under the lock, and closes the file if that leaves it idle.
func (h *handle) update(change func()) {
	var idle *os.File
	h.holder.mu.Lock()
	change()
	if h.file != nil && !h.wanted && h.readers == 0 {
		idle, h.file = h.file, nil
		delete(h.holder.open, h)
	}
	h.holder.mu.Unlock()
	if idle != nil {
		_ = idle.Close() // it was only read
	}
}

// is reports whether f is the same file, and if so follows it to its new name.
func (h *handle) is(f listed) (same bool) {
	h.update(func() {
		same = os.SameFile(h.identity, f.info) && !h.evicted
		if same {
			h.path = f.path
		}
	})
	return same
}

func (h *handle) currentPath() string {
	h.holder.mu.Lock()
	defer h.holder.mu.Unlock()
	return h.path
}

func (h *handle) held() bool {
	h.holder.mu.Lock()
	defer h.holder.mu.Unlock()
	return h.wanted
}

func (h *handle) reachable() bool {
	h.holder.mu.Lock()
	defer h.holder.mu.Unlock()
	return !h.evicted
}

// hold keeps the file open, if descriptors allow. Reading it reports any failure.
func (h *handle) hold(urgent bool) {
	var needed bool
	h.update(func() { needed = !h.wanted && !h.evicted && h.holder.hasRoom(urgent) })
	if !needed {
		return
	}
	if _, err := h.acquire(h.open); err == nil {
		h.update(func() { h.wanted, h.readers = true, h.readers-1 })
	}
}

func (h *handle) release() { h.update(func() { h.wanted = false }) }

// acquire returns the descriptor, which stays open until done is called. If there is none, open makes it.
func (h *handle) acquire(open func() (*os.File, error)) (*os.File, error) {
	var file *os.File
	h.update(func() { file, h.readers = h.file, h.readers+1 })
	if file != nil {
		return file, nil
	}
	opened, err := iotimeout.Open(&h.holder.guard, h.logDir, open)
	if err != nil {
		h.done()
		return nil, err
	}
	h.update(func() {
		if h.file == nil {
			h.file, h.holder.open[h] = opened, struct{}{}
		}
		file = h.file
	})
	if file != opened { // another reader was quicker
		_ = opened.Close()
	}
	return file, nil
}

func (h *handle) done() { h.update(func() { h.readers-- }) }

func (h *handle) open() (*os.File, error) {
	path := h.currentPath()
	gone := func() error { return fmt.Errorf("%s is %w", path, ErrGone) }
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, gone()
	}
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !os.SameFile(info, h.identity) {
		_ = file.Close()
		return nil, errors.Join(gone(), err)
	}
	return file, nil
}

// reopen opens a file that may have been listed long ago. An inode that nothing
// holds gives its number to the next file, which can be a re-created topic's
// segment of the same name.
func (h *handle) reopen() (*os.File, error) {
	file, err := h.open()
	if err != nil {
		return nil, err
	}
	if err := (Partition{Path: filepath.Dir(file.Name())}).checkTopicID(h.topicID); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
