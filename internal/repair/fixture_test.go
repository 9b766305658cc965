package repair

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// fixture is an archive with the one partition t-0.
type fixture struct {
	*testing.T
	store     *memstoretest.Store
	archive   *manifest.Archive
	partition *manifest.Partition
}

// withFixture runs a test on a clock that never waits.
func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, store: memstoretest.New()}
		var err error
		f.archive, err = manifest.Claim{Cluster: "c", ClusterID: "id", EntropyBits: new(3)}.Open(t.Context(), f.store)
		require.NoError(t, err)
		f.changeTopic(func(t *manifest.Topic) { t.Partitions, t.CleanupPolicy = 1, "delete" })
		f.partition = f.archive.Partition(layout.Partition{Topic: "t", TopicID: st.TopicID})
		_, err = f.partition.Create(t.Context(), 0)
		require.NoError(t, err)
		test(t, f)
	})
}

func (f *fixture) changeTopic(change func(*manifest.Topic)) manifest.Topic {
	topic, err := f.archive.UpdateTopic(f.Context(), "t", st.TopicID, func(t *manifest.Topic) error { change(t); return nil })
	require.NoError(f, err)
	return topic
}

func (f *fixture) topic() manifest.Topic {
	topic, err := f.archive.Topic(f.Context(), "t", st.TopicID)
	require.NoError(f, err)
	return topic
}

func (f *fixture) manifest() *manifest.Manifest {
	f.Helper()
	m, err := f.partition.Load(f.Context())
	require.NoError(f, err)
	return m
}

func (f *fixture) edit(change func(*manifest.Edit) error) {
	f.Helper()
	_, err := f.partition.Update(f.Context(), f.manifest(), change)
	require.NoError(f, err)
}

// upload stores an entry's objects, and commits nothing.
func (f *fixture) upload(first int64, batches ...st.Piece) (manifest.Entry, manifest.Transactions) {
	data := st.Join(batches...)
	var seen manifest.TransactionRecorder
	scanner, err := segment.File{Data: bytes.NewReader(data), Size: int64(len(data)), Base: first}.Scan(first, math.MaxInt64, &seen)
	require.NoError(f, err)
	_, err = io.Copy(io.Discard, scanner)
	require.NoError(f, err)
	summary, _ := scanner.Result()
	e, indexes, err := entry.Describe(layout.Stem(first, f.manifest().Generation, rand.Uint64()), summary, seen.Transactions())
	require.NoError(f, err)
	e.Uploaded = time.Now().UTC()
	f.store.Write(f.logKey(e), data)
	require.NoError(f, indexes.Put(f.Context(), f.partition))
	return e, seen.Transactions()
}

func (f *fixture) add(first int64, batches ...st.Piece) manifest.Entry {
	f.Helper()
	e, transactions := f.upload(first, batches...)
	f.edit(func(edit *manifest.Edit) error { _, err := edit.Add(f.Context(), e, transactions); return err })
	return e
}

// addRuns commits an entry between each two offsets.
func (f *fixture) addRuns(epoch int32, offsets ...int64) (entries []manifest.Entry) {
	for i, first := range offsets[:len(offsets)-1] {
		entries = append(entries, f.add(first, st.Run(first, offsets[i+1], 10).InEpoch(epoch)))
	}
	return entries
}

func (f *fixture) divergesFrom(offset int64) {
	f.edit(func(edit *manifest.Edit) error { return edit.Truncate(f.Context(), offset, time.Now().UTC()) })
}

func (f *fixture) logKey(e manifest.Entry) string { return f.partition.Key(logName(e)) }

func (f *fixture) manifestKey() string { return f.partition.Key(layout.ManifestName) }

// backUp returns a function that puts the manifest back as it is now.
func (f *fixture) backUp() (putBack func()) {
	data := f.store.Read(f.manifestKey())
	return func() { f.store.Write(f.manifestKey(), data) }
}

func (f *fixture) keepOnlyLogs() {
	f.store.Remove(slices.DeleteFunc(f.store.Keys(""), func(key string) bool { return strings.HasSuffix(key, layout.LogSuffix) })...)
}

func (f *fixture) contents() map[string]string {
	all := map[string]string{}
	for _, key := range f.store.Keys("") {
		all[key] = string(f.store.Read(key))
	}
	return all
}

// run runs a repair, and returns its notes.
func (f *fixture) run(ctx context.Context, o Options) (Summary, string) {
	f.Helper()
	var notes strings.Builder
	o.Store, o.Report = f.store, func(r Result) {
		for _, note := range r.Notes {
			fmt.Fprintf(&notes, "%s: %s: %s\n", r.Subject, note.Kind, note.Text)
		}
		if r.Err != nil {
			fmt.Fprintf(&notes, "%s: failed: %v\n", r.Subject, r.Err)
		}
	}
	summary, err := Run(ctx, o)
	require.NoError(f, err)
	return summary, notes.String()
}

// repair repairs the archive, and checks what holds for every repair: a dry run
// foretells it and writes nothing, no object goes, no .log changes, a sweep
// would have nothing to keep, and a second repair nothing to do.
func (f *fixture) repair(change ...func(*Options)) (notes string) {
	f.Helper()
	var o Options
	for _, apply := range change {
		apply(&o)
	}
	before, dry := f.contents(), o
	dry.DryRun = true
	_, foretold := f.run(f.Context(), dry)
	require.Equal(f, before, f.contents())

	summary, notes := f.run(f.Context(), o)
	require.Zero(f, summary.Failed, notes)
	require.Equal(f, foretold, notes)
	after := f.contents()
	for key, data := range before {
		require.Contains(f, after, key)
		require.True(f, !strings.HasSuffix(key, layout.LogSuffix) || after[key] == data, key)
	}
	f.requireWhole()
	summary, again := f.run(f.Context(), o)
	require.Zero(f, summary.Changed+summary.Failed, again)
	require.Equal(f, after, f.contents())
	return notes
}

func (f *fixture) audit() *audit.Audit {
	f.Helper()
	a, err := audit.Partition(f.Context(), f.partition)
	require.NoError(f, err)
	return a
}

func (f *fixture) requireWhole() {
	f.Helper()
	a := f.audit()
	require.Empty(f, a.Missing())
	require.NoError(f, a.CheckCurrent())
	for _, object := range a.Unnamed() {
		if object.IsLog() {
			verdict, err := a.Prover().Judge(f.Context(), object)
			require.NoError(f, err)
			require.Equal(f, audit.Redundant, verdict.Worth, "%s: %s", object.Name, verdict.Why)
		}
	}
	for _, e := range slices.Concat(a.History, a.Diverged) {
		for name, object := range e.Objects() {
			require.Equal(f, object, manifest.Describe(f.store.Read(f.partition.Key(name))), name)
		}
	}
}

// shape spells the history and then each divergence, as in "0-100 gap:100-200 | 150: 100-200".
func (f *fixture) shape() string {
	spell := func(entries []manifest.Entry) string {
		var parts []string
		for _, e := range entries {
			parts = append(parts, strings.TrimPrefix(fmt.Sprintf("%s:%d-%d", e.Kind, e.First, e.End), "data:"))
		}
		return strings.Join(parts, " ")
	}
	shape := spell(f.audit().History)
	for _, d := range f.manifest().Diverged {
		entries, err := f.partition.ReadPage(f.Context(), d.Pages[0])
		require.NoError(f, err)
		if d.Damaged {
			shape += " | damaged: " + spell(entries)
		} else {
			shape += fmt.Sprintf(" | %d: %s", d.Offset, spell(entries))
		}
	}
	return shape
}

func (f *fixture) bytes() (all []byte) {
	for _, e := range f.audit().History {
		all = append(all, f.store.Read(f.logKey(e))...)
	}
	return all
}

func (f *fixture) requireBytes(want ...st.Piece) {
	f.Helper()
	require.True(f, bytes.Equal(st.Join(want...), f.bytes()), "the history has other bytes: %s", f.shape())
}
