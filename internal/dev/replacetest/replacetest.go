// Package replacetest merges and erases entries, for tests of those that read them.
// Its own test holds every answer of the reader against random logs that are merged and erased.
package replacetest

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Merge puts one entry in place of those that have an offset from first up to end. None may be encrypted.
func Merge(t testing.TB, a *manifest.Archive, p layout.Partition, first, end int64) {
	t.Helper()
	r, m, entries := load(t, a, p)
	var parts []rewrite.Part
	for _, e := range entries {
		if e.First < end && first < e.End {
			parts = append(parts, rewrite.Whole(e))
		}
	}
	merged, err := r.Write(t.Context(), m.Generation, entry.Encoding{}, parts...)
	require.NoError(t, err)
	commit(t, r.Partition, m, merged)
}

// Erase takes out the records from offset first up to end. No entry may be encrypted.
func Erase(t testing.TB, a *manifest.Archive, p layout.Partition, first, end int64) {
	t.Helper()
	r, m, entries := load(t, a, p)
	var replacements []rewrite.Replacement
	for _, e := range slices.DeleteFunc(entries, func(e manifest.Entry) bool { return e.End <= first || end <= e.First }) {
		if e.Kind != manifest.Data {
			continue
		}
		part, err := r.Search(t.Context(), e, offsets{First: first, End: end}, 0)
		require.NoError(t, err)
		cleaned, err := r.Write(t.Context(), m.Generation, entry.Encoding{}, part)
		require.NoError(t, err)
		replacements = append(replacements, cleaned)
	}
	commit(t, r.Partition, m, replacements...)
}

// commit passes a hold, as a writer does that has checked just before the hold began.
func commit(t testing.TB, p *manifest.Partition, m *manifest.Manifest, replacements ...rewrite.Replacement) {
	_, err := p.Update(t.Context(), m, func(edit *manifest.Edit) (err error) {
		for _, r := range replacements {
			err = errors.Join(err, edit.Replace(t.Context(), r.Old, r.New))
		}
		return err
	})
	require.NoError(t, err)
}

// load also gives the archive format 2.
func load(t testing.TB, a *manifest.Archive, p layout.Partition) (_ *rewrite.Rewriter, _ *manifest.Manifest, all []manifest.Entry) {
	ctx := t.Context()
	a, err := manifest.Open(ctx, a.Store(), a.Cluster()) // a reader may be using the caller's
	require.NoError(t, err)
	require.NoError(t, a.Upgrade(ctx))
	topic, err := a.Topic(ctx, p.Topic, p.TopicID)
	require.NoError(t, err)
	r := &rewrite.Rewriter{Archive: a, Topic: topic, Partition: a.Partition(p), Decoder: segment.NewDecoder(0)}
	m, err := r.Partition.Load(ctx)
	require.NoError(t, err)
	for e, err := range r.Partition.Entries(ctx, m, 0) {
		require.NoError(t, err)
		all = append(all, e)
	}
	return r, m, all
}

// offsets is a [segment.Filter] that drops the records in a range.
type offsets manifest.Range

func (offsets) Covers(segment.Batch) (bool, error) { return true, nil }

func (o offsets) Drops(_ segment.Batch, r *segment.Record) bool {
	return o.First <= r.Offset && r.Offset < o.End
}
