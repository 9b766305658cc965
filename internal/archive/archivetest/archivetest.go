// Package archivetest fills an archive in memory, for tests of those that serve it.
package archivetest

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Add archives an entry in a [memstoretest.Store], and returns the key of its log.
func Add(t testing.TB, a *manifest.Archive, p layout.Partition, first int64, pieces ...segmenttest.Piece) string {
	ctx, log := t.Context(), segmenttest.Join(pieces...)
	_, err := a.UpdateTopic(ctx, p.Topic, p.TopicID, func(topic *manifest.Topic) error {
		topic.Partitions, topic.Seen = max(topic.Partitions, p.Index+1), time.Now()
		return nil
	})
	require.NoError(t, err)
	partition := a.Partition(p)
	m, err := partition.Create(ctx, first)
	require.NoError(t, err)

	file := segment.File{Data: bytes.NewReader(log), Size: int64(len(log)), Base: first}
	batches, err := entry.Scan(file, manifest.Range{First: first, End: math.MaxInt64})
	require.NoError(t, err)
	require.NoError(t, batches.Discard(func(int64) {}))
	written, objects, err := batches.Describe(layout.Stem(first, m.Generation, 1))
	require.NoError(t, err)
	written.Uploaded, objects[written.Stem+layout.LogSuffix] = time.Now(), log
	for name, data := range objects {
		a.Store().(*memstoretest.Store).Write(partition.Key(name), data)
	}
	_, err = partition.Update(ctx, m, func(e *manifest.Edit) error {
		_, err := e.Add(ctx, written.Entry, written.Transactions)
		return err
	})
	require.NoError(t, err)
	return entry.StoredLog(partition, written.Entry).Key
}
