// Package archivetest fills an archive in memory, for tests of those that serve it.
package archivetest

import (
	"bytes"
	"io"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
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
	place := a.Partition(p)
	m, err := place.Create(ctx, first)
	require.NoError(t, err)

	s, transactions := scan(t, log, first)
	txn, err := transactions.Encode()
	require.NoError(t, err)
	entry := manifest.Entry{
		Range: manifest.Range{First: s.First, End: s.End}, Kind: manifest.Data, Stem: layout.Stem(first, m.Generation, 1),
		Log: manifest.Describe(log), Index: manifest.Describe(s.Index), TimeIndex: manifest.Describe(s.TimeIndex), Txn: manifest.Describe(txn),
		Records: s.Records, FirstTimestamp: s.FirstTime, MaxTimestamp: s.MaxTime, Uploaded: time.Now(),
	}
	for _, epoch := range s.Epochs {
		entry.Epochs = append(entry.Epochs, manifest.Epoch(epoch))
	}
	for suffix, data := range map[string][]byte{layout.LogSuffix: log, layout.IndexSuffix: s.Index, layout.TimeIndexSuffix: s.TimeIndex, layout.TxnSuffix: txn} {
		a.Store().(*memstoretest.Store).Write(place.Key(entry.Stem+suffix), data)
	}
	_, err = place.Update(ctx, m, func(e *manifest.Edit) error {
		_, err := e.Add(ctx, entry, transactions)
		return err
	})
	require.NoError(t, err)
	return place.Key(entry.Stem + layout.LogSuffix)
}

func scan(t testing.TB, log []byte, first int64) (segment.Summary, manifest.Transactions) {
	var recorder manifest.TransactionRecorder
	scanner, err := segment.File{Data: bytes.NewReader(log), Size: int64(len(log)), Base: first}.Scan(first, math.MaxInt64, &recorder)
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, scanner)
	require.NoError(t, err)
	summary, _ := scanner.Result()
	return summary, recorder.Transactions()
}
