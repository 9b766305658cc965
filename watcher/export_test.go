package watcher

import (
	"os"
	"time"
)

// SetLimits replaces the descriptor limit, and the disk's account of its space.
func (h *Holder) SetLimits(files int, used, free int64) {
	h.maxFiles, h.space = files, func(*os.File) (int64, int64) { return used, free }
}

// Parts that tests reach directly.
var (
	DiskSpace       = diskSpace
	ParseCheckpoint = parseCheckpoint
)

// Fail hands the notifier an error as the system's watcher would.
func (n *Notifier) Fail(err error) { n.events.Errors <- err }

// SetTimeout replaces how long the holder waits for a disk.
func (h *Holder) SetTimeout(d time.Duration) { h.guard.Timeout = d }
