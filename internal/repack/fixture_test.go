package repack

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// fixture is one partition, whose entries are staged and then committed together.
type fixture struct {
	t         *testing.T
	store     *memstoretest.Store
	archive   *manifest.Archive
	partition *manifest.Partition
	keyring   *keys.Keyring
	// encoding is that of the entries that are staged, and now is when they are uploaded.
	encoding entry.Encoding
	now      time.Time

	end        int64
	generation int64
	staged     []entry.Written
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, store: memstoretest.New(), now: midnight, keyring: new(keys.Keyring)}
	f.archive = archivetest.Open(t, f.store, "c")
	f.partition = f.archive.Partition(layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID})
	f.updateTopic(func(topic *manifest.Topic) { topic.Partitions, topic.CleanupPolicy = 1, "delete" })
	_, err := f.partition.Create(t.Context(), 0)
	require.NoError(t, err)
	return f
}

func (f *fixture) updateTopic(change func(*manifest.Topic)) manifest.Topic {
	topic, err := f.archive.UpdateTopic(f.t.Context(), f.partition.Topic, f.partition.TopicID, func(t *manifest.Topic) error {
		change(t)
		return nil
	})
	require.NoError(f.t, err)
	return topic
}

func (f *fixture) topic() manifest.Topic {
	topic, err := f.archive.Topic(f.t.Context(), f.partition.Topic, f.partition.TopicID)
	require.NoError(f.t, err)
	return topic
}

func (f *fixture) manifest() *manifest.Manifest {
	m, err := f.partition.Load(f.t.Context())
	require.NoError(f.t, err)
	return m
}

func (f *fixture) edit(change func(*manifest.Edit) error) {
	archivetest.Edit(f.t, f.archive, f.partition.Partition, change)
}

// stage returns the entry, to be changed before the next is staged.
func (f *fixture) stage(pieces ...st.Piece) *entry.Written {
	if f.staged == nil {
		f.generation = f.manifest().Generation
	}
	w := entry.Writer{Partition: f.partition, Generation: f.generation, Encoding: f.encoding}
	written, err := entrytest.Write(f.t.Context(), w, f.end, pieces...)
	require.NoError(f.t, err)
	written.Uploaded = f.now
	f.staged, f.end = append(f.staged, written), written.End
	return &f.staged[len(f.staged)-1]
}

// commit takes a few entries at a time, since each one copies those that the edit has so far.
func (f *fixture) commit() {
	for some := range slices.Chunk(f.staged, 48) {
		f.edit(func(e *manifest.Edit) error {
			for _, w := range some {
				if _, err := e.Add(f.t.Context(), w.Entry, w.Transactions); err != nil {
					return err
				}
			}
			return nil
		})
	}
	f.staged = nil
}

// add commits an entry of two batches for each of some periods.
func (f *fixture) add(count int, period time.Duration) {
	for range count {
		first := st.Batch{First: f.end, Time: f.now.UnixMilli(), Value: make([]byte, 500)}
		f.now = f.now.Add(period)
		f.stage(first, st.Batch{First: f.end + 1, Time: f.now.UnixMilli() - 1})
	}
	f.commit()
}

func (f *fixture) entries() (all []manifest.Entry) {
	for e, err := range f.partition.Entries(f.t.Context(), f.manifest(), 0) {
		require.NoError(f.t, err)
		all = append(all, e)
	}
	return all
}

// log returns the batches of some entries.
func (f *fixture) log(entries ...manifest.Entry) (all []byte) {
	for _, e := range entries {
		if e.Kind != manifest.Data {
			continue
		}
		checked, err := entry.NewLog(f.partition, e, f.keyring).OpenChecked(f.t.Context())
		require.NoError(f.t, err)
		data, err := io.ReadAll(checked)
		require.NoError(f.t, err)
		require.NoError(f.t, checked.Close())
		all = append(all, data...)
	}
	return all
}

func (f *fixture) logKey(index int) string { return f.partition.Key(f.entries()[index].LogName()) }

func (f *fixture) merger() *Merger {
	return &Merger{
		Rewriter: &rewrite.Rewriter{Archive: f.archive, Topic: f.topic(), Partition: f.partition, Encrypter: new(keys.Encrypter)},
		Cold:     ColdIn(f.partition), Clock: func() time.Time { return f.now },
	}
}

// steps goes on until nothing more is due, and returns the last result with all that the others have reported.
func (f *fixture) steps(g *Merger, from Cursor) (all Result) {
	for all.Next, all.More = from, true; all.More; {
		result, err := g.Step(f.t.Context(), f.manifest(), all.Next)
		require.NoError(f.t, err)
		result.Add(all.Change)
		result.Cold, result.Unreadable = append(all.Cold, result.Cold...), append(all.Unreadable, result.Unreadable...)
		all = result
	}
	return all
}

func (f *fixture) job(encoding entry.Encoding) *Job {
	return &Job{
		Archive: f.archive, Encoding: func(string) entry.Encoding { return encoding },
		Keyring: f.keyring, Decoder: segment.NewDecoder(0), Clock: func() time.Time { return f.now },
	}
}

func (f *fixture) run(j *Job) Report {
	reports, err := j.Run(f.t.Context(), []manifest.Topic{f.topic()})
	require.NoError(f.t, err)
	return reports[0]
}

func (f *fixture) writes() int {
	return f.store.Count(memstoretest.Put, memstoretest.PutIf, memstoretest.Delete)
}

// repack makes a dry run, a real one and another, and requires that they agree.
func (f *fixture) repack(encoding entry.Encoding) Report {
	f.t.Helper()
	dry, writes := f.job(encoding), f.writes()
	dry.DryRun = true
	shown := f.run(dry)
	require.Equal(f.t, writes, f.writes(), "a dry run")

	done := f.run(f.job(encoding))
	require.Empty(f.t, done.Errors)
	require.Equal(f.t, done.Total.Before, shown.Total.Before)
	require.Equal(f.t, done.Changed(), shown.Changed())

	writes = f.writes()
	again := f.run(f.job(encoding))
	require.Equal(f.t, writes, f.writes(), "a second run")
	require.Equal(f.t, Change{done.Total.After, done.Total.After}, again.Total)
	return done
}

// requireNoOrphans is for a partition with no pages.
func (f *fixture) requireNoOrphans() {
	f.t.Helper()
	want := []string{f.partition.Key(layout.ManifestName)}
	for _, e := range f.entries() {
		for name := range e.Objects() {
			want = append(want, f.partition.Key(name))
		}
	}
	require.ElementsMatch(f.t, want, f.store.Keys(f.partition.Key("")))
}
