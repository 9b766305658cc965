// Package rewritetest replaces entries as a repack or an erasure does, for tests of what runs beside those.
package rewritetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Merge makes one entry of those that overlap [first, end). It upgrades the archive.
func Merge(t testing.TB, a *manifest.Archive, id layout.Partition, first, end int64) {
	t.Helper()
	replace(t, a, id, manifest.Range{First: first, End: end}, nil)
}

// Erase is [Merge], and takes out the records at those offsets. It leaves no erasure record.
func Erase(t testing.TB, a *manifest.Archive, id layout.Partition, first, end int64) {
	t.Helper()
	replace(t, a, id, manifest.Range{First: first, End: end}, offsets{first, end})
}

func replace(t testing.TB, a *manifest.Archive, id layout.Partition, r manifest.Range, filter segment.Filter) {
	t.Helper()
	ctx := t.Context()
	require.NoError(t, a.Upgrade(ctx))
	topic, err := a.Topic(ctx, id.Topic, id.TopicID)
	require.NoError(t, err)
	rewriter := &rewrite.Rewriter{Archive: a, Topic: topic, Partition: a.Partition(id), Decoder: segment.NewDecoder(0)}
	m, err := rewriter.Partition.Load(ctx)
	require.NoError(t, err)
	var parts []rewrite.Part
	for e, err := range rewriter.Partition.Entries(ctx, m, r.First) {
		require.NoError(t, err)
		if e.First >= r.End {
			break
		}
		part, err := rewriter.Search(ctx, e, filter, 0)
		require.NoError(t, err)
		parts = append(parts, part)
	}
	replacement, err := rewriter.Write(ctx, m.Generation, entry.Encoding{}, parts...)
	require.NoError(t, err)
	_, err = rewriter.Commit(ctx, m, replacement)
	require.NoError(t, err)
}

// offsets is a [segment.Filter].
type offsets struct{ first, end int64 }

func (offsets) Covers(segment.Batch) (bool, error) { return true, nil }

func (o offsets) Drops(_ segment.Batch, r *segment.Record) bool {
	return o.first <= r.Offset && r.Offset < o.end
}
