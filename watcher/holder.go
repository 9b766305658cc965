package watcher

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

// minFreeShare is the part of a disk that held files must leave free.
const minFreeShare = 0.10

// Holder keeps the open segments of many logs within limits. Its logs and their
// segments give up on a log directory that hangs, with an error. It is safe for concurrent use.
type Holder struct {
	maxBytes int64
	maxFiles int
	space    func(*os.File) (used, free int64)
	// Enforce has a guard of its own, so that the limits hold on a disk where only some reads hang.
	guard, enforceGuard iotimeout.Guard

	mu   sync.Mutex
	open map[*handle]struct{}
}

// NewHolder returns a holder that keeps at most maxBytes of deleted files on
// disk, and uses at most three quarters of the process's descriptors.
func NewHolder(maxBytes int64) *Holder {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // on failure the usual limit stands
	return &Holder{maxBytes: maxBytes, maxFiles: int(min(limit.Cur, 1<<20)) * 3 / 4, space: diskSpace, open: map[*handle]struct{}{}}
}

func diskSpace(file *os.File) (used, free int64) {
	var disk syscall.Statfs_t
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = syscall.Fstatfs(int(fd), &disk) }) // a failure leaves zeros
	}
	block := int64(disk.Bsize) //nolint:unconvert // its type differs between systems
	return int64(disk.Blocks-disk.Bfree) * block, int64(disk.Bavail) * block
}

// Hung returns an error for each log directory that the holder has given up on for now.
func (h *Holder) Hung() []error { return h.guard.Hung() }

// hasRoom keeps the last descriptors for the segments that Kafka deletes next.
func (h *Holder) hasRoom(urgent bool) bool {
	return len(h.open) < h.maxFiles/2 || urgent && len(h.open) < h.maxFiles
}

// Eviction is a deleted segment that was let go to keep a limit.
type Eviction struct {
	Path   string
	Size   int64
	Reason string
}

// Usage is what a holder keeps.
type Usage struct {
	// Files counts open segments, and DeletedBytes the size of those that have no name left.
	Files        int
	DeletedBytes int64
}

// deletedFile is a held file that only its descriptor keeps.
type deletedFile struct {
	handle *handle
	path   string
	info   fs.FileInfo
	// shortfall is how many bytes its disk must gain to have minFreeShare free.
	shortfall int64
}

// Enforce lets the oldest deleted segments go until every limit holds.
func (h *Holder) Enforce() (Usage, []Eviction) {
	files, usage := h.deleted()
	var evictions []Eviction
	freed := map[uint64]int64{} // bytes, by device
	for _, f := range files {
		device := uint64(f.info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert // its type differs between systems
		var reason string
		switch {
		case usage.DeletedBytes > h.maxBytes:
			reason = "deleted segments exceed max_held_bytes"
		case f.shortfall > freed[device]:
			reason = "the disk has under 10% free"
		case usage.Files > h.maxFiles*9/10:
			reason = "file descriptors are running short"
		default:
			continue
		}
		usage.Files, usage.DeletedBytes = usage.Files-1, usage.DeletedBytes-f.info.Size()
		freed[device] += f.info.Size()
		f.handle.update(func() {
			if f.handle.wanted { // unless it was archived just now
				f.handle.wanted, f.handle.evicted = false, true
				evictions = append(evictions, Eviction{f.path, f.info.Size(), reason})
			}
		})
	}
	return usage, evictions
}

// deleted returns the deleted files, oldest first. It leaves out those of a log directory that hangs.
func (h *Holder) deleted() (files []deletedFile, usage Usage) {
	for logDir, held := range h.heldByLogDir() {
		usage.Files += len(held)
		found, _ := iotimeout.Call(&h.enforceGuard, logDir, func() ([]deletedFile, error) { return h.findDeleted(held), nil })
		files = append(files, found...)
	}
	for _, f := range files {
		usage.DeletedBytes += f.info.Size()
	}
	slices.SortFunc(files, func(a, b deletedFile) int {
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), cmp.Compare(a.path, b.path))
	})
	return files, usage
}

func (h *Holder) heldByLogDir() map[string]map[*handle]*os.File {
	h.mu.Lock()
	defer h.mu.Unlock()
	dirs := map[string]map[*handle]*os.File{}
	for open := range h.open {
		if !open.wanted {
			continue
		}
		if dirs[open.logDir] == nil {
			dirs[open.logDir] = map[*handle]*os.File{}
		}
		dirs[open.logDir][open] = open.file
	}
	return dirs
}

func (h *Holder) findDeleted(held map[*handle]*os.File) (files []deletedFile) {
	for handle, file := range held {
		if info, err := file.Stat(); err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0 {
			used, free := h.space(file)
			files = append(files, deletedFile{handle, handle.currentPath(), info, int64(float64(used+free)*minFreeShare) - free})
		}
	}
	return files
}
