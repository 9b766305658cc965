package e2e

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func (r *rig) archive() *manifest.Archive {
	r.t.Helper()
	if r.opened == nil {
		var err error
		r.opened, err = manifest.Open(r.t.Context(), r.bucket.Open(r.t), "")
		require.NoError(r.t, err)
	}
	return r.opened
}

// named returns the keys of the catalog, the manifests and all that they name.
func (r *rig) named() []string {
	r.t.Helper()
	ctx, a := r.t.Context(), r.archive()
	topics, unread, err := a.Topics(ctx, func(_, _ string) bool { return true })
	require.NoError(r.t, err)
	require.Empty(r.t, unread)
	named := []string{layout.ArchiveKey(a.Cluster())}
	for _, topic := range topics {
		named = append(named, layout.TopicKey(a.Cluster(), topic.Name, topic.ID))
		for record, err := range a.Store().List(ctx, layout.ErasuresPrefix(a.Cluster(), topic.Name, topic.ID)) {
			require.NoError(r.t, err)
			named = append(named, record.Key)
		}
		for index := range topic.Partitions {
			named = append(named, r.namedIn(a.Partition(topic.Partition(index)))...)
		}
	}
	return slices.Sorted(slices.Values(named))
}

func (r *rig) namedIn(place *manifest.Partition) []string {
	m, err := place.Load(r.t.Context())
	require.NoError(r.t, err)
	named := []string{place.Key(layout.ManifestName)}
	for _, page := range m.Pages {
		named = append(named, place.Key(page.Name))
	}
	for entry, err := range place.Entries(r.t.Context(), m, 0) {
		require.NoError(r.t, err)
		for name := range entry.Objects() {
			named = append(named, place.Key(name))
		}
	}
	return named
}

// waitOnlyNamed waits until the store's whole listing is what the archive names.
// Objects go a moment after the commit that drops them.
func (r *rig) waitOnlyNamed() {
	r.t.Helper()
	waitEqual(r.t, "the named objects, and the stored ones", func() (want, got []string) { return r.named(), keys(r.t, r.bucket) })
	require.Empty(r.t, unfinished(r.t, r.bucket))
	r.read("verify", "--deep").ok(r.t)
}

// requirePurged requires that only tombstones and a record are left of a pinned partition's topic.
func (p *partition) requirePurged() {
	p.t.Helper()
	a, topic := p.rig.archive(), p.record()
	require.Equal(p.t, manifest.Purged, topic.State)
	want := []string{layout.TopicKey(a.Cluster(), p.topic, p.id)}
	for index := range topic.Partitions {
		place := a.Partition(topic.Partition(index))
		m, err := place.Load(p.t.Context())
		require.NoError(p.t, err)
		require.True(p.t, m.Tombstone)
		want = append(want, place.Key(layout.ManifestName))
	}
	require.ElementsMatch(p.t, want, slices.DeleteFunc(keys(p.t, p.rig.bucket), func(key string) bool { return !strings.Contains(key, p.id) }))
}
