// Package uploader copies committed log data from a broker's disk to an
// archive. An [Agent] does so for as long as it runs, for the partitions that
// its brokers lead. [Backfill] does so once, from any replica.
//
// docs/design.md follows a segment from its roll to its commit.
package uploader

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

// ErrOptions means that the options are wrong or incomplete.
var ErrOptions = errors.New("wrong settings")

// Options are what an agent and a backfill both need.
type Options struct {
	// LogDirs are a broker's log directories, or glob patterns for them.
	LogDirs []string
	// Brokers are bootstrap addresses. A backfill can do without.
	Brokers []string
	// ClientOptions are added to those of the client that questions the brokers: TLS and SASL.
	ClientOptions []kgo.Opt
	Store         store.Store
	// Cluster, EntropyBits and Format are as in [manifest.Claim].
	Cluster     string
	EntropyBits *int
	Format      int
	// UploadRate is in bytes a second, counted before compression. Zero sets no limit.
	UploadRate int64
	// MaxHeldBytes bounds the segments that are kept on disk after Kafka deleted them.
	MaxHeldBytes int64
	Log          zerolog.Logger
}

// names reports whether a directory was given by name, and not matched by a pattern.
func (o *Options) names(path string) bool {
	return slices.ContainsFunc(o.LogDirs, func(given string) bool { return filepath.Clean(given) == path })
}

// openDirs opens log directories, each apart from the others. It returns those that fail by path.
func openDirs(guard *iotimeout.Guard, paths []string) (dirs []*logdir.Dir, failed map[string]error) {
	opened, errs := make([]*logdir.Dir, len(paths)), make([]error, len(paths))
	var opening sync.WaitGroup
	for i, path := range paths {
		opening.Go(func() { opened[i], errs[i] = logdir.Open(guard, path) })
	}
	opening.Wait()
	failed = map[string]error{}
	for i, path := range paths {
		if errs[i] != nil {
			failed[filepath.Clean(path)] = errs[i]
		} else {
			dirs = append(dirs, opened[i])
		}
	}
	return dirs, failed
}

// wrongDirs returns the errors of malformed patterns, and of the directories that were given by name.
// A pattern may well match something that is no log directory, and one that hangs is no wrong setting.
func (o *Options) wrongDirs(failed map[string]error) error {
	var errs []error
	for _, given := range o.LogDirs {
		err := failed[filepath.Clean(given)]
		if err != nil && logdir.IsPattern(given) {
			_, err = filepath.Match(given, "")
			if err != nil {
				err = fmt.Errorf("log directory pattern %s: %w", given, err)
			}
		}
		if !errors.Is(err, iotimeout.ErrTimeout) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// clusterIDOf returns the one cluster id that dirs state, or "".
func clusterIDOf(dirs []*logdir.Dir) (string, error) {
	var first watcher.Dir
	for _, dir := range dirs {
		switch {
		case first.ClusterID == "":
			first = dir.Dir
		case dir.ClusterID != "" && dir.ClusterID != first.ClusterID:
			return "", fmt.Errorf("%w: %s is of cluster id %s, and %s of %s; archive one cluster at a time",
				ErrOptions, first.Path, first.ClusterID, dir.Path, dir.ClusterID)
		}
	}
	return first.ClusterID, nil
}

func (o *Options) claim(clusterID string) (manifest.Claim, error) {
	claim := manifest.Claim{Cluster: o.Cluster, ClusterID: clusterID, EntropyBits: o.EntropyBits, Format: o.Format}
	switch {
	case o.Cluster != "":
		if err := layout.CheckCluster(o.Cluster); err != nil {
			return claim, fmt.Errorf("%w: %w", ErrOptions, err)
		}
	case clusterID == "":
		return claim, fmt.Errorf("%w: the log directories state no cluster id; name the archive with --cluster", ErrOptions)
	case layout.CheckCluster(clusterID) != nil:
		return claim, fmt.Errorf("%w: cluster id %q cannot name an archive; choose a name with --cluster", ErrOptions, clusterID)
	}
	return claim, nil
}
