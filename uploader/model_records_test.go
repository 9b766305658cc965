package uploader

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// modelRecords is what the model knows of one topic's records, by offset.
type modelRecords struct {
	// stored are those that some .log object had at the last look.
	stored [modelEnd]bool
	// mayLack are those that any erasure may have covered, and mustLack those that a finished one has.
	mayLack, mustLack [modelEnd]bool
	// reached is the highest end that any .log object has had. No erasure covers more.
	reached int64
}

// logContent is a .log object, decrypted and decoded.
type logContent struct {
	manifest.Range
	records []int64
}

func (w *world) logKeys(topic int) []string {
	prefix := w.archive.Partition(w.replicas[topic][0].id).Key("")
	return slices.DeleteFunc(w.store.Keys(prefix), func(key string) bool { return !isLog(key) })
}

// requireLastCopies checks that each record that a .log object had at the last
// look is still in one, unless a policy or a command has given it up.
func (w *world) requireLastCopies() {
	for i, topic := range w.replicas {
		var stored [modelEnd]bool
		for _, key := range w.logKeys(i) {
			for _, offset := range w.contentOf(i, key).records {
				stored[offset] = true
			}
		}
		records, purged := &w.records[i], w.broker.deleted == topic[0].id.TopicID
		for offset := w.trimmed; offset < modelEnd && !purged; offset++ {
			if records.stored[offset] && !stored[offset] && !records.mayLack[offset] {
				require.FailNow(w.t, "the last copy of a record was deleted", "offset %d of %s", offset, topic[0].id)
			}
		}
		records.stored = stored
	}
}

// contentOf checks each object when it first appears: it has the broker's records, and lacks only those that it may.
func (w *world) contentOf(topic int, key string) logContent {
	if content, known := w.contents[key]; known {
		return content
	}
	object := audit.Object{Name: path.Base(key), Size: int64(len(w.store.Read(key)))}
	stream, err := audit.Listing{}.EntryOf(object).Log(w.archive.Partition(w.replicas[topic][0].id), w.key.Keyring).Stream(w.t.Context())
	require.NoError(w.t, err)
	defer stream.Close()
	checked, err := entry.Scan(stream.File, manifest.Range{First: object.First(), End: math.MaxInt64})
	require.NoError(w.t, err)
	content := logContent{Range: manifest.Range{First: object.First()}}
	for batches := segment.NewBatchReader(checked, object.First()); ; {
		b, err := batches.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(w.t, err, key)
		content.End, content.records = b.End, append(content.records, w.recordsOf(b)...)
	}
	records := &w.records[topic]
	for offset := max(content.First, w.trimmed); offset < content.End; offset++ {
		if _, found := slices.BinarySearch(content.records, offset); !found && !records.mayLack[offset] {
			require.FailNow(w.t, "an object lacks a record that no erasure covers", "offset %d in %s", offset, key)
		}
	}
	w.contents[key], records.reached = content, max(records.reached, content.End)
	w.note("encoding " + object.Encoding())
	return content
}

// recordsOf requires the broker's own bytes of a batch that has lost no record.
func (w *world) recordsOf(b segment.Batch) (offsets []int64) {
	var r segment.Record
	require.NoError(w.t, w.decoder.Records(w.t.Context(), b, b.First, b.End, &r, func() bool {
		want := fmt.Sprintf("k%d value %[1]d %d", r.Offset, st.BaseTime+1000*r.Offset)
		if got := fmt.Sprintf("%s %s %d", r.Key, r.Value, r.Time); got != want {
			w.t.Errorf("a record is %q, and was %q", got, want)
		}
		offsets = append(offsets, r.Offset)
		return true
	}))
	if len(offsets) == modelBatch && !bytes.Equal(b.Bytes, st.Records(b.First, b.End).Bytes()) {
		require.FailNow(w.t, "a batch has changed", "at offset %d", b.First)
	}
	return offsets
}

// manifestOf returns nil if there is none.
func (w *world) manifestOf(topic int) *manifest.Manifest {
	m, _ := w.archive.Partition(w.replicas[topic][0].id).Load(w.t.Context())
	return m
}

// requireErased checks that no entry has a record that a finished erasure covered. It passes over what an accident took.
func (w *world) requireErased() {
	for i, topic := range w.replicas {
		if !slices.Contains(w.records[i].mustLack[:], true) {
			continue
		}
		archived, m := w.archive.Partition(topic[0].id), w.manifestOf(i)
		if m == nil {
			continue
		}
		entries, pages := slices.Clone(m.Entries), slices.Clone(m.Pages)
		for _, d := range m.Diverged {
			pages = append(pages, d.Pages...)
		}
		for _, page := range pages {
			more, _ := archived.ReadPage(w.t.Context(), page)
			entries = append(entries, more...)
		}
		stored := w.logKeys(i)
		for _, e := range entries {
			key := archived.Key(e.LogName())
			if _, found := slices.BinarySearch(stored, key); !found {
				continue
			}
			for _, offset := range w.contentOf(i, key).records {
				if w.records[i].mustLack[offset] {
					require.FailNow(w.t, "an erased record is back", "offset %d in %s", offset, key)
				}
			}
		}
	}
}

// requireComplete checks that the first topic's history is sound, and has every record that was not given up.
func (w *world) requireComplete() {
	archived, m := w.archive.Partition(w.replicas[0][0].id), w.manifestOf(0)
	require.LessOrEqual(w.t, m.Start(), w.trimmed)
	var found [modelEnd]bool
	for e, err := range archived.Entries(w.t.Context(), m, 0) {
		require.NoError(w.t, err)
		require.Equal(w.t, manifest.Data, e.Kind, "offsets %v", e.Range)
		require.Empty(w.t, entry.Verify(w.t.Context(), archived, e, w.key.Keyring))
		for _, offset := range w.contentOf(0, archived.Key(e.LogName())).records {
			found[offset] = found[offset] || offset < e.End
		}
	}
	require.EqualValues(w.t, modelEnd, m.End)
	for offset := m.Start(); offset < modelEnd; offset++ {
		require.True(w.t, found[offset] || w.records[0].mayLack[offset], "offset %d is lost", offset)
	}
	w.requireErased()
}
