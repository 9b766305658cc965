package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// OpenFor is [manifest.Open] for a reader that knows its brokers' cluster id. Their own archive comes first, also where
// the name is still that of the archive which they were restored from. If they have none, it may return another's.
func OpenFor(ctx context.Context, s store.Store, name, clusterID string) (*manifest.Archive, error) {
	named, err := manifest.Open(ctx, s, name)
	if clusterID == "" || err == nil && named.ClusterID() == clusterID {
		return named, err
	}
	var own *manifest.Archive
	var findErr error
	if name == "" {
		own, findErr = manifest.OpenByClusterID(ctx, s, clusterID)
	} else {
		// Find returns an archive even with an objection that only a writer need heed.
		own, findErr = manifest.Claim{Cluster: name, ClusterID: clusterID}.Find(ctx, s)
	}
	switch {
	case own != nil:
		return own, nil
	case err != nil, named.ClusterID() == "", errors.Is(findErr, manifest.ErrNoArchive):
		return named, err
	}
	return nil, findErr
}

// Successors returns the names of the other archives that have adopted topics of a.
func Successors(ctx context.Context, a *manifest.Archive) (names []string, _ error) {
	if a.Format() < manifest.Format2 { // an adoption upgrades its source
		return nil, nil
	}
	archives, err := manifest.OpenAll(ctx, a.Store())
	for _, other := range archives {
		if other.Cluster() != a.Cluster() && slices.Contains(other.Succeeds().Continues, a.Cluster()) {
			names = append(names, other.Cluster())
		}
	}
	return names, err
}

// Earlier returns the other archives whose topics a has adopted, at any remove, the nearest first.
// With an error, it returns those that it could open.
func Earlier(ctx context.Context, a *manifest.Archive) (earlier []*manifest.Archive, err error) {
	seen := map[string]bool{a.Cluster(): true}
	for next := a.Succeeds().Continues; len(next) > 0; next = next[1:] {
		if seen[next[0]] {
			continue
		}
		seen[next[0]] = true
		other, openErr := manifest.Open(ctx, a.Store(), next[0])
		if openErr != nil {
			err = errors.Join(err, openErr)
			continue
		}
		earlier, next = append(earlier, other), append(next, other.Succeeds().Continues...)
	}
	return earlier, err
}

// Elsewhere returns the end of a sentence, for a topic that a lacks: which --cluster has it. That
// is "" unless a restore has linked a to another archive, and the store's other archives can be listed.
func Elsewhere(ctx context.Context, a *manifest.Archive, match func(name, id string) bool) string {
	if s := a.Succeeds(); len(s.Continues)+len(s.Clones) == 0 {
		return ""
	}
	archives, _ := manifest.OpenAll(ctx, a.Store()) // the caller's own error matters more
	var flags []string
	for _, other := range archives {
		if other.Cluster() != a.Cluster() && listsTopic(ctx, other, match) {
			flags = append(flags, "--cluster="+other.Cluster())
		}
	}
	if len(flags) == 0 {
		return ""
	}
	return fmt.Sprintf("; another archive has it, so pass %s", strings.Join(flags, " or "))
}

func listsTopic(ctx context.Context, a *manifest.Archive, match func(name, id string) bool) bool {
	for object, err := range a.Store().List(ctx, layout.TopicsPrefix(a.Cluster())) {
		if err != nil {
			return false
		}
		if name, id, ok := layout.ParseTopicKey(a.Cluster(), object.Key); ok && match(name, id) {
			return true
		}
	}
	return false
}
