package uploader

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/state"
)

// savePeriod is how often the checkpoint is saved, if anything has changed.
const savePeriod = time.Second

// checkpointer stands between the workers and the checkpoint file, so that they
// never wait for it. The checkpoint only saves work, and the agent runs without one.
type checkpointer struct {
	// Only one goroutine at a time uses these. file is nil while it cannot be opened.
	file    *state.Checkpoint
	retryAt time.Time

	mu      sync.Mutex
	saved   map[layout.Partition]state.Progress
	unsaved map[layout.Partition]*state.Progress
}

// take returns, once, what the checkpoint had of a partition at the start.
func (c *checkpointer) take(id layout.Partition) (state.Progress, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	progress, found := c.saved[id]
	delete(c.saved, id)
	return progress, found
}

// note has progress saved, or with nil forgotten.
func (c *checkpointer) note(id layout.Partition, progress *state.Progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unsaved == nil {
		c.unsaved = map[layout.Partition]*state.Progress{}
	}
	c.unsaved[id] = progress
}

func (a *Agent) openCheckpoint(archiveID string) error {
	c, dir := &a.checkpoints, a.options.StateDir
	file, err := iotimeout.Open(&a.guard, dir, func() (*state.Checkpoint, error) { return state.Open(dir, archiveID) })
	if err != nil {
		c.retryAt = a.problems.Note("the checkpoint", fmt.Errorf("running without a checkpoint in state_dir: %w", err))
		return err
	}
	a.problems.Note("the checkpoint", nil)
	if file.Discarded != nil {
		a.options.Log.Warn().Err(file.Discarded).Msg("starting a new checkpoint from what the store has")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.file, c.saved = file, file.Saved
	return nil
}

// saveCheckpoints saves until ctx ends, and then once more.
func (a *Agent) saveCheckpoints(ctx context.Context, archiveID string) {
	c := &a.checkpoints
	for sleep(ctx, max(savePeriod, time.Until(c.retryAt))) {
		if c.file != nil || a.openCheckpoint(archiveID) == nil {
			a.saveCheckpoint()
		}
	}
	if c.file != nil {
		a.saveCheckpoint()
		_ = a.guard.Do(a.options.StateDir, func() { _ = c.file.Close() }) // the next start replaces a damaged one
	}
}

func (a *Agent) saveCheckpoint() {
	c := &a.checkpoints
	c.mu.Lock()
	changes := c.unsaved
	c.unsaved = nil
	c.mu.Unlock()
	if len(changes) == 0 {
		return
	}
	_, err := iotimeout.Call(&a.guard, a.options.StateDir, func() (struct{}, error) { return struct{}{}, c.file.Save(changes) })
	c.retryAt = a.problems.Note("the checkpoint", err)
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		newer := c.unsaved
		c.unsaved = maps.Clone(changes) // a save that hangs still reads them
		maps.Copy(c.unsaved, newer)
	}
}
