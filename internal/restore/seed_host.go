package restore

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/watcher"
)

// seedHost is the log directories of one running broker.
type seedHost struct {
	clusterID string
	node      int32
	dirs      []*seedDir
	// brokers are those that were running when the run began.
	brokers map[int32]broker
	// seeds is nil until they are prepared.
	seeds map[watcher.Name]*seed
}

func openSeedHost(paths []string, onCrashPoint func()) (*seedHost, error) {
	h := &seedHost{}
	for _, path := range paths {
		dir, err := watcher.OpenDir(path)
		if err != nil {
			return nil, err
		}
		d := &seedDir{}
		if d.brokerDir, err = brokerLogDir(dir.Path, onCrashPoint); err != nil {
			return nil, fmt.Errorf("%s is not a broker's log directory: %w", path, err)
		}
		switch {
		case layout.CheckCluster(dir.ClusterID) != nil || dir.NodeID == watcher.NoNode:
			return nil, fmt.Errorf("%s names no cluster id or no broker in its meta.properties", path)
		case len(h.dirs) > 0 && (dir.ClusterID != h.clusterID || dir.NodeID != h.node):
			return nil, fmt.Errorf("%s and %s are of different brokers; run the restore once for each broker", paths[0], path)
		case slices.ContainsFunc(h.dirs, func(other *seedDir) bool { return isSameFile(other.path, d.path) }):
			continue
		}
		h.clusterID, h.node, h.dirs = dir.ClusterID, dir.NodeID, append(h.dirs, d)
	}
	return h, nil
}

func (h *seedHost) close() {
	for _, d := range h.dirs {
		d.close()
	}
}

func (h *seedHost) eachDir(do func(*seedDir) error) (err error) {
	for _, d := range h.dirs {
		err = errors.Join(err, do(d))
	}
	return err
}

// prepare gives each seed a directory, and each directory a stage.
func (h *seedHost) prepare(id string, seeds map[watcher.Name]*seed) error {
	err := h.eachDir(func(d *seedDir) error { return d.openStage(id) })
	if err == nil {
		err = h.eachDir(func(d *seedDir) error { return d.removeSeeds(id) })
	}
	if err == nil {
		err = h.assign(id, seeds)
	}
	if err == nil {
		h.seeds = seeds
	}
	return err
}

// assign finds what earlier runs have written, and spreads the rest so that it fits. It writes nothing.
func (h *seedHost) assign(id string, seeds map[watcher.Name]*seed) error {
	type load struct {
		free, bytes int64
		seeds       int
	}
	loads := map[*seedDir]*load{}
	for _, d := range h.dirs {
		free, err := d.spareBytes()
		if err != nil {
			return err
		}
		loads[d] = &load{free: free}
	}
	largestFirst := slices.SortedFunc(maps.Values(seeds), func(a, b *seed) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, s := range largestFirst {
		if err := s.find(h.dirs, id); err != nil {
			return err
		}
		if s.dir != nil {
			continue
		}
		// The brokers' own choice goes by the number of partitions too.
		need := withMargin(s.bytes)
		s.dir = slices.MinFunc(h.dirs, func(a, b *seedDir) int {
			x, y := loads[a], loads[b]
			return cmp.Or(cmp.Compare(max(x.bytes+need-x.free, 0), max(y.bytes+need-y.free, 0)), cmp.Compare(x.seeds, y.seeds))
		})
		loads[s.dir].bytes += need
		loads[s.dir].seeds++
	}
	return h.eachDir(func(d *seedDir) error {
		d.fills = loads[d].bytes > 0
		if l := loads[d]; l.bytes > max(l.free, 0) {
			return errNoSpace(d.path, l.free, l.bytes, "--adopt with a shorter --local")
		}
		return nil
	})
}

func (h *seedHost) checkNoRestart() error { return h.eachDir((*seedDir).checkNoRestart) }

// checkWhileWriting finds what makes it unsafe to download any more.
func (h *seedHost) checkWhileWriting() error {
	return cmp.Or(h.checkNoRestart(), h.eachDir((*seedDir).checkRoom))
}

// place puts the seeds where the broker finds them.
func (h *seedHost) place() error {
	if err := h.move(staged, placed); err != nil {
		return err
	}
	return h.eachDir(func(d *seedDir) error { return d.sync() })
}

// unplace takes back those that the broker has not opened.
func (h *seedHost) unplace() error { return h.move(placed, staged) }

func (h *seedHost) move(from, to seedLocation) error {
	for _, s := range h.seeds {
		if s.state != from || from == placed && !isUnopenedSeed(s.path(placed)) {
			continue
		}
		err := os.Rename(s.path(from), s.path(to))
		if from == placed && errors.Is(err, os.ErrNotExist) { // the stage is gone
			err = s.dir.discard(s.path(from))
		}
		if err != nil {
			return err
		}
		s.state = to
		s.dir.crashPoint()
	}
	return nil
}

// clear removes all that seedings have written and the broker has not taken.
func (h *seedHost) clear() error {
	return h.eachDir(func(d *seedDir) error { return errors.Join(d.removeSeeds(""), d.removeStages()) })
}
