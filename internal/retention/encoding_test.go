package retention

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// encodedTopic is an empty topic in an archive of format 2.
func encodedTopic(t *testing.T) archived {
	f := newFixture(t)
	require.NoError(t, f.Archive.Upgrade(t.Context()))
	return f.topic("a", manifest.Policy{})
}

// writer encrypts to a key that nobody keeps.
func (a archived) writer(encoding string) entry.Writer {
	return entry.Writer{
		Partition: a.Partition, Generation: a.manifest().Generation,
		Encoding: entrytest.Encoding(encoding, keystest.New(a.f.T).Recipients),
	}
}

func (a archived) uploadEncoded(encoding string, first int64, batches ...st.Piece) manifest.Entry {
	written, err := entrytest.Write(a.f.Context(), a.writer(encoding), first, batches...)
	require.NoError(a.f, err)
	written.Uploaded = a.f.now
	return written.Entry
}

// withoutTable leaves of an entry what a writer does that is killed after the .log.
func (a archived) withoutTable(e manifest.Entry) {
	for name := range e.Objects() {
		if name != e.LogName() {
			a.f.store.Remove(a.Key(name))
		}
	}
}

func (a archived) hasLog(e manifest.Entry) bool { return a.f.store.Read(a.Key(e.LogName())) != nil }

func TestAnEncodedOrphanGoesOnlyWithProofAndNoKey(t *testing.T) {
	t.Parallel()
	const redundant, uncompacted, needed = audit.Redundant, audit.Uncompacted, audit.Needed
	second := func(first, end int64) st.Batches { return st.Run(first, end, 10).InEpoch(2) }
	type orphan struct {
		first   int64
		batches st.Batches
		// byLabel is the worth where nothing but the label can be read.
		worth, byLabel audit.Worth
	}
	orphans := map[string]orphan{
		"below the floor":            {0, st.Run(0, 50, 10), redundant, redundant},
		"across the floor":           {0, st.Run(0, 80, 10), redundant, redundant},
		"across two epochs":          {70, append(st.Run(70, 100, 10), second(100, 150)...), redundant, redundant},
		"a copy of a diverged one":   {400, second(400, 450), redundant, needed},
		"more of a thinned batch":    {300, second(300, 320), uncompacted, uncompacted},
		"in an empty range":          {350, second(350, 370), uncompacted, uncompacted},
		"into a gap":                 {150, second(150, 210), needed, needed},
		"past the end":               {400, second(400, 500), needed, needed},
		"of an earlier leader":       {100, st.Run(100, 150, 10).InEpoch(1), needed, needed},
		"of a later leader":          {100, st.Run(100, 150, 10).InEpoch(3), needed, needed},
		"with a later leader's tail": {100, append(second(100, 140), st.Records(140, 150).InEpoch(3)), needed, needed},
	}
	for _, mix := range []struct {
		archived, orphan string
		table            bool
	}{
		{manifest.ZstdAge, manifest.Age, true},
		{manifest.Age, manifest.ZstdAge, false},
		{manifest.Zstd, manifest.Age, false},
		{manifest.Age, "", false},
		{"", manifest.Zstd, false},
	} {
		t.Run(mix.archived+" and "+mix.orphan, func(t *testing.T) {
			a := encodedTopic(t)
			for _, e := range []manifest.Entry{
				a.uploadEncoded(mix.archived, 0, st.Run(0, 100, 10)), a.uploadEncoded(mix.archived, 100, second(100, 200)),
				a.uploadEncoded(mix.archived, 300, st.Batch{First: 300, End: 310, Keep: []int64{305}, Epoch: 2}, second(340, 350)),
				{Range: manifest.Range{First: 350, End: 400}, Kind: manifest.Empty},
				a.uploadEncoded(mix.archived, 400, second(400, 450)),
			} {
				require.NoError(t, a.commit(e))
			}
			a.cut(400)
			require.NoError(t, a.f.Trim(t.Context(), a.record(), 0, Trim{BeforeOffset: 50}))
			for name, c := range orphans {
				e := a.uploadEncoded(mix.orphan, c.first, c.batches)
				if !mix.table {
					a.withoutTable(e)
				}
				if !mix.table && e.Encrypted() {
					c.worth = c.byLabel
				}
				kept := append(a.sweep().Kept, Kept{})[0]
				require.Equal(t, c.worth, kept.Worth, "%s: %s", name, kept.Why)
				require.Equal(t, c.worth != redundant, a.hasLog(e), name)
				require.Equal(t, c.worth != redundant && mix.table, a.has(e), name)
				a.f.store.Remove(a.Key(e.LogName()))
			}
		})
	}
}

func TestACopyOfALostOrDamagedEncryptedEntryIsKept(t *testing.T) {
	for name, spoil := range map[string]func(*memstoretest.Store, string){
		"missing":   func(s *memstoretest.Store, key string) { s.Remove(key) },
		"truncated": func(s *memstoretest.Store, key string) { s.Write(key, s.Read(key)[:20]) },
		"flipped":   func(s *memstoretest.Store, key string) { s.Write(key, st.Flip(st.Raw(s.Read(key)))) },
	} {
		for _, suffix := range []string{".log.age", layout.BatchesSuffix} {
			t.Run(name+suffix, func(t *testing.T) {
				a := encodedTopic(t)
				upload := func() manifest.Entry { return a.uploadEncoded(manifest.Age, 0, st.Run(0, 100, 10)) }
				named := upload()
				require.NoError(t, a.commit(named))
				a.withoutTable(upload())
				upload()
				spoil(a.f.store, a.Key(named.Stem+suffix))
				kept := a.sweep().Kept
				require.Len(t, kept, 2)
				for _, k := range kept {
					require.Contains(t, k.Why, "missing or damaged")
				}
			})
		}
	}
}

func TestASharedObjectOutlivesSweepsAndGoesWithItsTopic(t *testing.T) {
	a := encodedTopic(t)
	ctx, whole := t.Context(), a.uploadEncoded(manifest.ZstdAge, 0, st.Run(0, 100, 10))
	require.NoError(t, a.commit(whole))
	head, err := a.writer(manifest.Age).ShareHead(ctx, whole, 50)
	require.NoError(t, err)
	uncommitted, err := a.writer(manifest.Age).ShareHead(ctx, whole, 30)
	require.NoError(t, err)
	require.NoError(t, a.edit(func(edit *manifest.Edit) error {
		require.NoError(t, edit.Truncate(ctx, 50, a.f.now))
		_, err := edit.Add(ctx, head.Entry, head.Transactions)
		return err
	}))
	require.NoError(t, a.edit(func(edit *manifest.Edit) error {
		return edit.DropDiverged(ctx, func(manifest.Divergence) bool { return true })
	}))
	require.True(t, a.sweep().IsEmpty())
	require.True(t, a.has(head.Entry))
	require.False(t, a.has(uncommitted.Entry) || a.has(whole))

	require.NoError(t, a.edit(func(edit *manifest.Edit) error { edit.MarkPurged(); return nil }))
	a.sweep()
	require.Equal(t, []string{a.Key(layout.ManifestName)}, a.f.store.Keys(a.Key("")))
}

func TestSizeRetentionCountsKafkasBytes(t *testing.T) {
	a := encodedTopic(t)
	for first := int64(0); first < 400; first += 100 {
		require.NoError(t, a.commit(a.uploadEncoded(manifest.Zstd, first, thousandBytes(first))))
	}
	require.Less(t, a.manifest().Totals().StoredBytes(), int64(2000))
	a.change(func(t *manifest.Topic) {
		t.Policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: ms(9999 * day), MaxBytes: 2000}
	})
	a.f.collect()
	require.EqualValues(t, 200, a.manifest().Start())
}
