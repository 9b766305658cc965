package audit_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

type fixture struct {
	erasuretest.Partition
	store *memstoretest.Store
	topic manifest.Topic
	// like has the message format and the codec of the batches.
	like st.Encoded
}

func newFixture(t *testing.T, encoding string, like st.Encoded) *fixture {
	s, key := memstoretest.New(), keystest.New(t)
	a := archivetest.Open(t, s, "c")
	topic, err := a.UpdateTopic(t.Context(), "t", layout.ZeroTopicID, func(topic *manifest.Topic) error {
		topic.Partitions = 1
		return nil
	})
	require.NoError(t, err)
	archived := a.Partition(topic.Partition(0))
	_, err = archived.Create(t.Context(), 0)
	require.NoError(t, err)
	return &fixture{store: s, topic: topic, like: like, Partition: erasuretest.Partition{
		T: t, Archive: a, Archived: archived, Keyring: key.Keyring, Encoding: entrytest.Encoding(encoding, key.Recipients),
	}}
}

func (f *fixture) edit(change func(*manifest.Edit) error) {
	archivetest.Edit(f.T, f.Archive, f.Archived.Partition, change)
}

func (f *fixture) upload(first int64, words string) entry.Written {
	batch := erasuretest.Keyed(first, words)
	batch.Magic, batch.Compression = f.like.Magic, f.like.Compression
	w := entry.Writer{Partition: f.Archived, Generation: f.Manifest().Generation, Encoding: f.Encoding}
	written, err := entrytest.Write(f.T.Context(), w, first, batch)
	require.NoError(f.T, err)
	written.Uploaded = time.Now()
	return written
}

func (f *fixture) add(written entry.Written) {
	f.edit(func(e *manifest.Edit) error {
		_, err := e.Add(f.T.Context(), written.Entry, written.Transactions)
		return err
	})
}

// sweep has no key.
func (f *fixture) sweep() []retention.Kept {
	findings, err := (&retention.Collector{Archive: f.Archive}).SweepAndReport(f.T.Context(), f.topic, 0)
	require.NoError(f.T, err)
	require.Empty(f.T, findings.Missing)
	return findings.Kept
}

func (f *fixture) unnamed() []audit.Object {
	a, err := audit.Partition(f.T.Context(), f.Archived)
	require.NoError(f.T, err)
	return a.Unnamed()
}

func (f *fixture) removeUnnamedTables() {
	for _, object := range f.unnamed() {
		if strings.HasSuffix(object.Name, layout.BatchesSuffix) {
			f.store.Remove(f.Archived.Key(object.Name))
		}
	}
}

var rewrites = map[string]func(*fixture) []rewrite.Replacement{
	"merge": func(f *fixture) []rewrite.Replacement {
		f.add(f.upload(4, "c d"))
		return []rewrite.Replacement{f.WriteMerged()}
	},
	"recoding": func(f *fixture) []rewrite.Replacement { return []rewrite.Replacement{f.WriteMerged()} },
	"erasure": func(f *fixture) []rewrite.Replacement {
		f.add(f.upload(4, "x x"))
		_, filter := f.Mark("x")
		return f.WriteCleaned(filter)
	},
	"erasure of a diverged entry": func(f *fixture) []rewrite.Replacement {
		f.add(f.upload(4, "y c"))
		f.edit(func(e *manifest.Edit) error { return e.Truncate(f.T.Context(), 4, time.Now()) })
		_, filter := f.Mark("y")
		return f.WriteCleaned(filter)
	},
	"trim": func(f *fixture) []rewrite.Replacement {
		f.edit(func(e *manifest.Edit) error {
			_, err := e.Expire(f.T.Context(), 2)
			return err
		})
		return f.WriteCleaned(nil)
	},
}

func TestASweepDeletesWhatAKilledReplacementLeaves(t *testing.T) {
	formats := []st.Encoded{{Magic: 0}, {Magic: 0, Compression: st.Gzip}, {Magic: 1, Compression: st.Xerial}, {Magic: 2}}
	for _, c := range []struct {
		from, to string
		tables   bool
	}{
		{"", "", true},
		{manifest.Zstd, manifest.Age, true},
		{manifest.ZstdAge, manifest.Age, true},
		{manifest.Age, manifest.ZstdAge, false},
	} {
		for _, like := range formats {
			for name, write := range rewrites {
				for _, committed := range []bool{false, true} {
					t.Run(fmt.Sprint(c, like.Magic, like.Compression.Name, name, committed), func(t *testing.T) {
						t.Parallel()
						f := newFixture(t, manifest.Age, like)
						to := f.Encoding.EncryptTo
						f.Encoding = entrytest.Encoding(c.from, to)
						f.add(f.upload(0, "x a b x"))
						f.Encoding = entrytest.Encoding(c.to, to)
						if replacements := write(f); committed {
							f.CommitAndDie(replacements...)
						}
						if !c.tables {
							f.removeUnnamedTables()
						}
						before := f.Keys() + f.DivergedKeys()
						require.NotEmpty(t, f.unnamed())
						require.Empty(t, f.sweep())
						require.Empty(t, f.unnamed())
						require.Equal(t, before, f.Keys()+f.DivergedKeys())
					})
				}
			}
		}
	}
}

func TestACopyThatMayHaveALostTombstoneOutlivesAnErasure(t *testing.T) {
	for _, deletions := range []manifest.Deletions{manifest.DeletionsKept, manifest.DeletionsUnneeded, manifest.DeletionsMissing, ""} {
		for _, encoding := range []string{"", manifest.Age} {
			f := newFixture(t, encoding, st.Encoded{Magic: 2})
			compacted := f.upload(0, "x - a")
			compacted.Deletions = deletions
			f.add(compacted)
			f.upload(0, "x tombstone a")
			f.removeUnnamedTables()
			f.Erase("x")
			kept := f.sweep()
			if deletions == manifest.DeletionsKept {
				require.Empty(t, kept)
				continue
			}
			require.Len(t, kept, 1)
			require.Equal(t, audit.Uncompacted, kept[0].Worth)
			require.Contains(t, kept[0].Why, "running the erasure again")
		}
	}
}

func TestAnUnfinishedCopyOfACompactedEntryGoes(t *testing.T) {
	f := newFixture(t, manifest.Age, st.Encoded{Magic: 2})
	f.add(f.upload(0, "a - b"))
	f.WriteMerged()
	other := f.upload(0, "a c b")
	f.removeUnnamedTables()
	kept := f.sweep()
	require.Len(t, kept, 1)
	require.Equal(t, other.LogName(), kept[0].Name)
}

func TestATableAloneDoesNotProveMessagesOfFormat0(t *testing.T) {
	f := newFixture(t, manifest.Age, st.Encoded{Magic: 0})
	f.add(f.upload(0, "a b"))
	other := f.upload(0, "c d")
	require.Len(t, f.sweep(), 1)

	// An erasure rewrites unnamed objects too.
	other.Uploaded = time.Time{}
	rewriter := rewrite.Rewriter{Partition: f.Archived, Keyring: f.Keyring, Encrypter: &keys.Encrypter{}}
	_, err := rewriter.Write(t.Context(), 1, f.Encoding, rewrite.Whole(other.Entry))
	require.NoError(t, err)
	require.Len(t, f.sweep(), 2)
}

func TestAnEmptiedCopyStaysWhileNothingElseHasItsOffsets(t *testing.T) {
	f := newFixture(t, "", st.Encoded{Magic: 2})
	f.add(f.upload(0, "x x"))
	_, filter := f.Mark("x")
	key := f.Archived.Key(layout.ManifestName)
	old := f.store.Read(key)
	f.Commit(f.WriteCleaned(filter)...)
	f.store.Write(key, old)
	findings, err := (&retention.Collector{Archive: f.Archive}).SweepAndReport(t.Context(), f.topic, 0)
	require.NoError(t, err)
	require.Len(t, findings.Kept, 1)
}

func TestACopyStaysWhenTheManifestFromBeforeItIsPutBack(t *testing.T) {
	for _, encoding := range []string{"", manifest.Age} {
		f := newFixture(t, encoding, st.Encoded{Magic: 2})
		f.add(f.upload(0, "a b"))
		f.add(f.upload(2, "c d"))
		key := f.Archived.Key(layout.ManifestName)
		old := f.store.Read(key)
		f.Commit(f.WriteMerged())
		f.store.Write(key, old)
		f.removeUnnamedTables()
		findings, err := (&retention.Collector{Archive: f.Archive}).SweepAndReport(t.Context(), f.topic, 0)
		require.NoError(t, err)
		require.Len(t, findings.Kept, 1)
		require.Equal(t, audit.Needed, findings.Kept[0].Worth)
	}
}
