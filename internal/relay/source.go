package relay

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// source is a [Source] that is open, or will be.
type source struct {
	Source
	opening *semaphore.Weighted
	opened  atomic.Pointer[archive.Reader]
}

func newSource(from Source) *source {
	from.ReaderOptions.TopicID = ""
	return &source{Source: from, opening: semaphore.NewWeighted(1)}
}

// reader, like the archive's, answers an ended context if it need not wait.
func (s *source) reader(ctx context.Context, clusterID string) (*archive.Reader, error) {
	if s.opened.Load() == nil {
		if err := s.open(ctx, clusterID); err != nil {
			return nil, fmt.Errorf("open the archive: %w", err)
		}
	}
	reader := s.opened.Load()
	return reader, checkClusterID(reader.Archive(), clusterID)
}

func (s *source) open(ctx context.Context, clusterID string) error {
	if err := s.opening.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.opening.Release(1)
	if s.opened.Load() != nil {
		return nil
	}
	bucket, err := s.Store(ctx)
	if err != nil {
		return err
	}
	a, err := manifest.Open(ctx, bucket, s.Cluster)
	if err != nil && s.Cluster == "" && clusterID != "" {
		if found, findErr := manifest.OpenByClusterID(ctx, bucket, clusterID); findErr == nil {
			a, err = found, nil
		}
	}
	if err == nil {
		err = checkClusterID(a, clusterID)
	}
	if err == nil {
		s.opened.Store(archive.NewReader(a, s.ReaderOptions))
	}
	return err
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
func (s *source) clock() time.Time {
	if reader := s.opened.Load(); reader != nil {
		return time.Now().Add(-reader.Throttled())
	}
	return time.Now()
}

func (s *source) close() {
	if reader := s.opened.Load(); reader != nil {
		reader.Close()
	}
}
