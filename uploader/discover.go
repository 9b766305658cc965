package uploader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/watcher"
)

// dirWorkers are the workers of the log directories, by path. It is safe for concurrent use.
type dirWorkers struct {
	mu     sync.Mutex
	byPath map[string]*dirWorker
}

func (d *dirWorkers) all() []*dirWorker {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.byPath))
}

func (d *dirWorkers) set(workers map[string]*dirWorker) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byPath = maps.Clone(workers)
}

// claim makes w the worker of a directory, unless another has it under another path. Nil gives it up.
func (d *dirWorkers) claim(w *dirWorker, dir fs.FileInfo, nodeID int32) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, other := range d.byPath {
		if other != w && os.SameFile(other.identity, dir) {
			return false
		}
	}
	w.identity, w.nodeID = dir, nodeID
	return true
}

// nodeIDs returns whose each claimed directory is, a broker's or a controller's.
func (d *dirWorkers) nodeIDs() (ids []int32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, w := range d.byPath {
		if w.identity != nil {
			ids = append(ids, w.nodeID)
		}
	}
	return ids
}

// rescanAll has every partition polled now, also those that wait after a failure.
func (d *dirWorkers) rescanAll() {
	for _, w := range d.all() {
		select {
		case w.rescanNow <- struct{}{}:
		default:
		}
	}
}

// runWorkers keeps a worker running for each log directory until polling ends, and
// waits for them. It closes polled once the first ones have polled their partitions.
func (a *Agent) runWorkers(polling, jobsCtx context.Context, polled chan<- struct{}) {
	var running sync.WaitGroup
	defer running.Wait()
	workers, last := map[string]*dirWorker{}, logdir.Search{}
	for first := true; first || sleep(polling, a.options.RescanInterval); first = false {
		matched := map[string]bool{}
		search := logdir.Find(&a.guard, a.options.LogDirs, func(path string) {
			matched[path] = true
			if workers[path] == nil {
				ctx, stop := context.WithCancel(polling)
				w := newDirWorker(a, path, stop)
				workers[path] = w
				a.workers.set(workers)
				running.Go(func() { w.run(ctx, jobsCtx) })
				running.Go(func() { w.tiers.broker.run(ctx) })
				running.Go(func() { w.tiers.archive.run(ctx) })
			}
		})
		for path, w := range workers {
			if s := w.snapshot.Load(); !matched[path] && s != nil && s.partitions == 0 {
				w.cancel()
				delete(workers, path)
				a.workers.set(workers)
			}
		}
		a.noteFailedPaths("the search in", last.Failed, search.Failed)
		for path, err := range search.Forbidden {
			if last.Forbidden[path] == nil {
				a.options.Log.Warn().Err(err).Msg("passing over a directory that the agent may not read")
			}
		}
		last = search
		if first {
			for _, w := range workers {
				<-w.polled
			}
			close(polled)
		}
	}
}

// noteFailedPaths records which paths fail now, and that those which failed before no longer do.
func (a *Agent) noteFailedPaths(kind string, before, now map[string]error) {
	for path := range before {
		if now[path] == nil {
			a.problems.Note(kind+" "+path, nil)
		}
	}
	for path, err := range now {
		a.problems.Note(kind+" "+path, err)
	}
}

// discover brings the worker's partitions in line with its directory.
func (w *dirWorker) discover(now time.Time) {
	before, failed := w.dir, map[string]error{}
	found, err := w.listReplicas(failed, now)
	if err != nil {
		failed[w.path] = err
	}
	w.agent.noteFailedPaths("directory", w.failedPaths, failed)
	w.failedPaths, w.changed = failed, true
	if errors.Is(err, iotimeout.ErrTimeout) && w.dir == before {
		return // it says nothing of what is there
	}
	for key, p := range w.partitions {
		if p.state != removed && found[key] == nil {
			delete(w.byPath, p.replica.Disk.Path)
			w.unwatch(p.replica.Disk.Path)
			w.agent.janitor.SuspectDeleted(key.id.TopicID)
			p.idSettled = false
			w.pollAt(p, now)
			w.apply(p, directoryRemoved)
		}
	}
	for key, r := range found {
		p := w.partitions[key]
		if p == nil {
			p = &partition{}
			w.partitions[key] = p
		}
		if w.byPath[r.Disk.Path] != p || p.replica.Dir != r.Dir {
			w.byPath[r.Disk.Path] = p
			w.watch(r.Disk.Path)
			w.pollAt(p, now)
		}
		p.replica = r
		w.apply(p, directoryFound)
	}
}

// listReplicas adds the partitions that cannot be identified to failed.
func (w *dirWorker) listReplicas(failed map[string]error, now time.Time) (map[partitionKey]*logdir.Replica, error) {
	if err := w.openDir(); err != nil || w.dir == nil {
		return nil, err
	}
	listed, err := w.dir.Partitions()
	if err != nil {
		return nil, err
	}
	known, err := w.knownReplicas()
	if err != nil {
		return nil, err
	}
	found := make(map[partitionKey]*logdir.Replica, len(listed))
	for _, disk := range listed {
		r, err := known[disk.Path], error(nil)
		if r == nil {
			r, err = w.identify(disk, now)
		}
		switch {
		case err == nil:
			found[partitionKey{w.dir.NodeID, r.ID}] = r
		case errors.Is(err, iotimeout.ErrTimeout):
			return nil, err
		case w.agent.rule(disk.Topic).Upload:
			failed[disk.Path] = err
		}
	}
	return found, nil
}

// knownReplicas returns, by path, those whose topic id need not be read again.
// Of a partition that the broker leads, each poll confirms the id anyway.
func (w *dirWorker) knownReplicas() (map[string]*logdir.Replica, error) {
	known := make(map[string]*logdir.Replica, len(w.byPath))
	var unconfirmed []*logdir.Replica
	for path, p := range w.byPath {
		switch {
		case !p.idSettled || p.replica.Dir != w.dir:
		case p.state.leads():
			known[path] = p.replica
		default:
			unconfirmed = append(unconfirmed, p.replica)
		}
	}
	unchanged, err := w.dir.Unchanged(unconfirmed)
	for _, r := range unchanged {
		known[r.Disk.Path] = r
	}
	return known, err
}

// identify reads a topic id. It is read until its file is old enough for a new one to have another time.
func (w *dirWorker) identify(disk watcher.Partition, now time.Time) (*logdir.Replica, error) {
	r, err := w.dir.Identify(disk)
	if p := w.byPath[disk.Path]; p != nil {
		p.idSettled = err == nil && *r == *p.replica && r.StatedID != "" && now.Sub(r.Created) > logdir.TimeGranularity
	}
	return r, err
}

// openDir reads whose directory it is now. It leaves w.dir nil unless the agent archives that broker.
func (w *dirWorker) openDir() error {
	a := w.agent
	dir, err := logdir.Open(&a.guard, w.path)
	if errors.Is(err, iotimeout.ErrTimeout) || err == nil && w.dir != nil && dir.Dir == w.dir.Dir {
		return err
	}
	w.closeDir()
	named, wasForeign := a.options.names(w.path), w.foreign
	w.foreign = err == nil && dir.ClusterID != "" && dir.ClusterID != a.clusterID
	switch {
	case errors.Is(err, fs.ErrNotExist) && !named:
		return nil // its broker has left this machine
	case err != nil:
		return err
	case w.foreign && named:
		return fmt.Errorf("log directory %s is of cluster id %s, and this agent archives %s", w.path, dir.ClusterID, a.clusterID)
	case w.foreign:
		// Several clusters can share a machine, each with an agent of its own.
		if !wasForeign {
			a.options.Log.Warn().Str("log_dir", w.path).Str("cluster_id", dir.ClusterID).
				Msg("leaving out a log directory of another cluster than the brokers'")
		}
		return nil
	case dir.NodeID == watcher.NoNode:
		return fmt.Errorf("log directory %s: meta.properties does not say which broker it belongs to", w.path)
	}
	identity, err := dir.Stat(w.path)
	if err != nil || !a.workers.claim(w, identity, dir.NodeID) {
		return err
	}
	w.dir, w.broker, w.notifier = dir, a.brokers.node(a.clusterID, dir.NodeID), a.options.newNotifier()
	w.watch(w.path)
	a.options.Log.Info().Str("log_dir", w.path).Int32("broker", dir.NodeID).Msg("watching a log directory")
	return nil
}

func (w *dirWorker) closeDir() {
	if w.dir == nil {
		return
	}
	w.noteBroker(nil)
	_ = w.agent.guard.Do(w.path, w.notifier.Close) // a watch that hangs would block it
	w.dir, w.broker, w.notifier = nil, nil, nil
	w.agent.workers.claim(w, nil, watcher.NoNode)
	if !w.agent.stopping.Load() {
		w.agent.options.Log.Info().Str("log_dir", w.path).Msg("no longer watching a log directory")
	}
}

// watch and unwatch can hang, as they look up a path. File events are only hints, so a failure is none.
func (w *dirWorker) watch(path string) {
	events := w.notifier
	_ = w.agent.guard.Do(w.path, func() { events.Watch(path) })
}

func (w *dirWorker) unwatch(path string) {
	if events := w.notifier; events != nil {
		_ = w.agent.guard.Do(w.path, func() { events.Unwatch(path) })
	}
}
