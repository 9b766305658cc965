package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// source is a [Source] that is open, or will be. A restore can put another cluster
// behind the same addresses, so each cluster id that the brokers give chooses its archive afresh.
type source struct {
	Source
	opening *semaphore.Weighted
	// opened is by cluster id, where "" stands for an unknown one. A new map replaces it.
	opened atomic.Pointer[map[string]*archive.Reader]
	// bucket is guarded by opening.
	bucket store.Store
}

func newSource(from Source) *source {
	from.ReaderOptions.TopicID = ""
	if from.ReaderOptions.Quota == nil { // all archives share one read rate
		from.ReaderOptions.Quota = quota.New(from.ReaderOptions.ReadRate)
	}
	s := &source{Source: from, opening: semaphore.NewWeighted(1)}
	s.opened.Store(&map[string]*archive.Reader{})
	return s
}

// reader, like the archive's, answers an ended context if it need not wait.
func (s *source) reader(ctx context.Context, clusterID string) (*archive.Reader, error) {
	if reader := (*s.opened.Load())[clusterID]; reader != nil {
		return reader, nil
	}
	reader, err := s.open(ctx, clusterID)
	if err != nil {
		return nil, fmt.Errorf("open the archive: %w", err)
	}
	return reader, nil
}

func (s *source) open(ctx context.Context, clusterID string) (*archive.Reader, error) {
	if err := s.opening.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.opening.Release(1)
	opened := maps.Clone(*s.opened.Load())
	if reader := opened[clusterID]; reader != nil {
		return reader, nil
	}
	a, err := s.find(ctx, clusterID)
	if err != nil {
		return nil, err
	}
	readers := slices.Collect(maps.Values(opened))
	if i := slices.IndexFunc(readers, func(r *archive.Reader) bool { return r.Archive().ID() == a.ID() }); i >= 0 {
		opened[clusterID] = readers[i]
	} else {
		opened[clusterID] = archive.NewReader(a, s.ReaderOptions)
		for _, earlier := range readers { // its cluster is most likely gone
			earlier.Forget()
		}
	}
	s.opened.Store(&opened)
	return opened[clusterID], nil
}

func (s *source) find(ctx context.Context, clusterID string) (*manifest.Archive, error) {
	if s.bucket == nil {
		bucket, err := s.Store(ctx)
		if err != nil {
			return nil, err
		}
		s.bucket = bucket
	}
	a, err := archive.OpenFor(ctx, s.bucket, s.Cluster, clusterID)
	if err != nil {
		return nil, err
	}
	return a, checkClusterID(a, clusterID)
}

func checkClusterID(a *manifest.Archive, clusterID string) error {
	if clusterID == "" || a.ClusterID() == "" || a.ClusterID() == clusterID {
		return nil
	}
	return fmt.Errorf("%w: %q is of cluster id %s, and the brokers are %s", manifest.ErrOtherCluster, a.Cluster(),
		a.ClusterID(), clusterID)
}

// check goes through the reader's cache, so frequent probes cost few requests.
func (s *source) check(ctx context.Context, clusterID string) error {
	reader, err := s.reader(ctx, clusterID)
	if err != nil {
		return err
	}
	// No topic has this name. Being told so proves that the catalog can be listed.
	if _, err := reader.Topic(ctx, ""); !errors.Is(err, archive.ErrUnknownTopic) {
		return err
	}
	return reader.CheckNotRewound(ctx)
}

// clock stands still while reads wait for the read rate, which is no fault of the store.
func (s *source) clock() time.Time { return time.Now().Add(-s.ReaderOptions.Quota.Throttled()) }

func (s *source) close() {
	for _, reader := range *s.opened.Load() {
		reader.Close()
	}
}
