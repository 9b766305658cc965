package uploader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/watcher"
)

// fromLogDirs is the source of a backfill that reads [Options.LogDirs].
type fromLogDirs struct {
	guard  iotimeout.Guard
	holder *watcher.Holder
}

func (s *fromLogDirs) find(ctx context.Context, b *backfill) (found sourceContents, _ error) {
	s.holder = watcher.NewHolder(b.options.MaxHeldBytes)
	dirs, unreadableDirs, err := s.findDirs(b)
	if err != nil {
		return found, err
	}
	logs, unreadable, err := s.findReplicas(b, dirs)
	if err != nil {
		return found, err
	}
	found.logs, found.unreadable = logs, slices.Concat(unreadableDirs, unreadable)
	if found.clusterID, err = clusterIDOf(dirs); err != nil {
		return found, err
	}
	if len(b.options.Brokers) > 0 {
		switch client, id, err := b.connect(ctx, found.clusterID); {
		case err == nil:
			found.clusterID = id
		case client == nil || errors.Is(err, cluster.ErrOtherCluster) || ctx.Err() != nil:
			return found, err
		default:
			b.options.Log.Warn().Err(err).Msg("going on without the brokers; the catalog goes without the topics' configs")
		}
	}
	b.atEnd(s.enforceHeldLimits(ctx, b.options.Log))
	return found, nil
}

// findDirs returns the log directories, and a result for each path that hangs or may hide some.
func (s *fromLogDirs) findDirs(b *backfill) (dirs []*logdir.Dir, unreadable []Backfilled, _ error) {
	var paths []string
	search := logdir.Find(&s.guard, b.options.LogDirs, func(path string) { paths = append(paths, path) })
	slices.Sort(paths)
	dirs, failed := openDirs(&s.guard, slices.Compact(paths))
	if err := b.options.wrongDirs(failed); err != nil {
		return nil, nil, err
	}
	maps.Copy(failed, search.Forbidden)
	maps.Copy(failed, search.Failed)
	if len(dirs) == 0 {
		causes := errors.Join(slices.Collect(maps.Values(failed))...)
		return nil, nil, errors.Join(fmt.Errorf("no log directory matches %q", b.options.LogDirs), causes)
	}
	for _, path := range slices.Sorted(maps.Keys(failed)) {
		if err := failed[path]; search.Failed[path] != nil || errors.Is(err, iotimeout.ErrTimeout) {
			unreadable = append(unreadable, Backfilled{Path: path, Err: err})
		} else {
			b.options.Log.Warn().Err(err).Msg("passed over a match that is no log directory")
		}
	}
	return dirs, unreadable, nil
}

// findReplicas returns the chosen replicas, and a result for each that cannot be identified.
func (s *fromLogDirs) findReplicas(b *backfill, dirs []*logdir.Dir) (logs []sourceLog, unreadable []Backfilled, _ error) {
	for _, dir := range dirs {
		partitions, err := dir.Partitions()
		if errors.Is(err, iotimeout.ErrTimeout) {
			unreadable = append(unreadable, Backfilled{Path: dir.Path, Err: err})
		} else if err != nil {
			return nil, nil, err
		}
		for _, disk := range partitions {
			switch r, err := dir.Identify(disk); {
			case !b.matches(r.ID.Topic, r.ID.TopicID) && !errors.Is(err, iotimeout.ErrTimeout):
			case err != nil:
				unreadable = append(unreadable, Backfilled{Partition: r.ID, Path: disk.Path, Err: err})
			default:
				logs = append(logs, replicaLog{r, s.holder})
			}
		}
	}
	return logs, unreadable, nil
}

// enforceHeldLimits watches over held files until the function that it returns is called.
func (s *fromLogDirs) enforceHeldLimits(ctx context.Context, log zerolog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for sleep(ctx, heldCheckPeriod) {
			enforceLimits(s.holder, log)
		}
	})
	return func() { cancel(); watching.Wait() }
}
