package manifest_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// encoded is upload for an entry that is compressed or encrypted.
func (f *fixture) encoded(encoding string, first, end int64) upload {
	u := f.upload(first, end)
	f.store.Remove(f.Key(u.LogName()))
	u.Encoding, u.Stored.Object = encoding, manifest.Describe(make([]byte, 40))
	if u.Encrypted() {
		u.Log.CRC32C, u.Stored.Header, u.Batches = 0, manifest.Describe(make([]byte, 20)), manifest.Describe(make([]byte, 9))
	} else {
		u.Stored.SeekTableCRC32C = 7
	}
	for name, object := range u.Objects() {
		f.store.Write(f.Key(name), make([]byte, object.Size))
	}
	return u
}

// head returns an entry for the offsets of an encrypted one below end, which shares its .log.
func (f *fixture) head(of manifest.Entry, end int64) upload {
	u := f.encoded(of.Encoding, of.First, end)
	f.store.Remove(f.Key(u.LogName()))
	u.Stored.Stem, _, _ = layout.ParseLogName(of.LogName())
	return u
}

func dropDiverged(offsets ...int64) change {
	return func(edit *manifest.Edit) error {
		return edit.DropDiverged(context.Background(), func(d manifest.Divergence) bool { return slices.Contains(offsets, d.Offset) })
	}
}

// writeSampleOfFormat2 uses every field that format 2 adds.
func writeSampleOfFormat2(t *testing.T) *mem.Store {
	f := fixtureOfFormat(t, 0, manifest.Format2)
	f.SetPaging(3, 2, 8)
	last := f.encoded(manifest.ZstdAge, 30, 40)
	f.commit(f.upload(0, 10).add, f.encoded(manifest.Zstd, 10, 20).add, f.encoded(manifest.Age, 20, 30).add, last.add)
	f.commit(cut(35), f.head(last.Entry, 35).add)
	_, err := f.archive.UpdateTopic(f.ctx, "orders", topicID, func(t *manifest.Topic) error {
		t.Partitions, t.Seen = 1, noon
		t.AddRecipients("age1team", "awskms://alias/escrow", "age1team")
		return nil
	})
	require.NoError(t, err)
	return f.store
}

func TestWhatIsWrittenIsFormatTwo(t *testing.T) {
	t.Parallel()
	requirePinned(t, writeSampleOfFormat2(t), goldenDirOfFormat2)
}

func TestFormatTwoIsRead(t *testing.T) {
	t.Parallel()
	got, err := readAll(t.Context(), goldenIn(t, goldenDirOfFormat2))
	require.NoError(t, err)
	want, err := readAll(t.Context(), writeSampleOfFormat2(t))
	require.NoError(t, err)
	require.Equal(t, want.Entries, got.Entries)
	require.Equal(t, []string{"age1team", "awskms://alias/escrow"}, got.Topics[0].Recipients)
	var logs []string
	for _, e := range got.Entries {
		logs = append(logs, fmt.Sprint(e.Range, " ", e.LogName()[18:], " ", e.StoredLog().Size))
	}
	require.Equal(t, []string{
		"{0 10} 00.1-0000000000000002.log 100", "{10 20} 10.1-0000000000000003.log.zst 40",
		"{20 30} 20.1-0000000000000004.log.age 40", "{30 35} 30.1-0000000000000001.log.zst.age 40",
		"{30 40} 30.1-0000000000000001.log.zst.age 40",
	}, logs)
	totals := got.Manifests[0].Totals()
	require.Equal(t, []int64{350, 220}, []int64{totals.Bytes, totals.StoredBytes()})
}

func TestAnUpgradeChangesOneRecordAndManifestsFollowAtTheirNextCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(50)
	before := f.entries(f.m)
	_, err := f.try(f.m, f.encoded(manifest.Zstd, 50, 60).add)
	require.ErrorIs(t, err, manifest.ErrNeedsUpgrade)
	needsTwo := manifest.Claim{Cluster: "prod", Format: manifest.Format2}
	_, err = needsTwo.Open(f.ctx, f.store)
	require.ErrorIs(t, err, manifest.ErrNeedsUpgrade)
	require.ErrorIs(t, f.archive.RequireFormat(f.ctx, manifest.Format2), manifest.ErrNeedsUpgrade)

	other, err := manifest.Open(f.ctx, f.store, "prod")
	require.NoError(t, err)
	f.store.ResetCounts()
	require.NoError(t, other.Upgrade(f.ctx))
	require.NoError(t, other.Upgrade(f.ctx))
	require.Equal(t, 1, f.store.Count(mem.PutIf, mem.Put, mem.Delete))
	require.Equal(t, manifest.Format1, f.stored().Format)
	_, err = needsTwo.Open(f.ctx, f.store)
	require.NoError(t, err)

	require.NoError(t, f.archive.RequireFormat(f.ctx, manifest.Format2), "it reads the record again")
	earlier := f.Partition
	f.Partition = f.archive.Partition(orders)
	f.commit(raise)
	require.Equal(t, manifest.Format2, f.stored().Format)
	require.Equal(t, before, f.entries(f.stored()))

	f.Partition = earlier
	f.commit(raise)
	require.Equal(t, manifest.Format2, f.stored().Format, "a writer that has not heard of the upgrade does not undo it")
}

func TestARecordOfFormatOneWithAnEncodedEntryIsDamaged(t *testing.T) {
	t.Parallel()
	f := fixtureOfFormat(t, 0, manifest.Format2)
	f.commit(f.encoded(manifest.Age, 0, 10).add)
	f.m.Format = manifest.Format1
	f.store.Write(f.Key(layout.ManifestName), []byte(asJSON(t, f.m)))
	_, err := f.Load(f.ctx)
	require.ErrorIs(t, err, manifest.ErrDamaged)
}

func TestAnEntrySharesOnlyWhatItsOwnCommitSetsAside(t *testing.T) {
	t.Parallel()
	f := fixtureOfFormat(t, 0, manifest.Format2)
	whole := f.encoded(manifest.Age, 0, 10)
	f.commit(whole.add)
	_, err := f.try(f.m, cut(5), f.head(f.encoded(manifest.Age, 0, 10).Entry, 5).add)
	require.ErrorIs(t, err, manifest.ErrStale)
	f.commit(cut(5))
	_, err = f.try(f.m, f.head(whole.Entry, 5).add)
	require.ErrorIs(t, err, manifest.ErrStale)
}

func TestATruncationThatSharesCanBeRepeatedAfterItsAnswerWasLost(t *testing.T) {
	t.Parallel()
	f := fixtureOfFormat(t, 0, manifest.Format2)
	whole := f.encoded(manifest.Age, 0, 10)
	f.commit(whole.add)
	head := f.head(whole.Entry, 5)
	_, err := f.try(f.m, cut(5), head.add)
	require.NoError(t, err)
	f.commit(cut(5), head.add)
	require.Len(t, f.m.Diverged, 1)
	require.Subset(t, f.keys(), f.named(f.m))
}

// Each seed takes the steps in another order, in other commits, and with other writers getting ahead.
func TestASharedObjectGoesWithTheLastEntryThatNamesIt(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		random, f := rand.New(rand.NewPCG(seed, 0)), fixtureOfFormat(t, 0, manifest.Format2)
		for first := int64(0); first < 60; first += 10 {
			f.commit(f.encoded(manifest.ZstdAge, first, first+10).add)
		}
		shared := f.entries(f.m)[1]
		f.commit(cut(18), f.head(shared, 18).add)
		f.commit(cut(14), f.head(shared, 14).add)
		f.grow(10 * random.Int64N(8)) // the head may move into a page

		steps := []change{expire(12), expire(14), dropDiverged(18), dropDiverged(14), cut(10)}
		random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
		for steps = append(steps, dropDiverged(10)); len(steps) > 0; {
			n, stale := 1+random.IntN(min(len(steps)-1, 2)+1), f.m
			if random.IntN(3) == 0 {
				f.commit(steps[random.IntN(len(steps))])
			}
			var err error
			f.m, err = f.try(stale, steps[:n]...)
			require.NoError(t, err, seed)
			f.m, steps = f.stored(), steps[n:]
			// A commit that loses its race leaves pages for the sweep.
			left := slices.DeleteFunc(f.keys(), func(key string) bool { return chance.MatchString(key) })
			named := slices.DeleteFunc(f.named(f.m), func(key string) bool { return chance.MatchString(key) })
			require.Equal(t, named, left, seed)
		}
		f.commit(dropDiverged(10))
		require.NotContains(t, f.keys(), f.Key(shared.LogName()), seed)
	}
}

func TestASharedObjectStaysWhileItsOtherEntryCannotBeRead(t *testing.T) {
	t.Parallel()
	f := fixtureOfFormat(t, 0, manifest.Format2)
	whole := f.encoded(manifest.Age, 0, 10)
	f.commit(whole.add)
	f.commit(cut(5), f.head(whole.Entry, 5).add)
	f.store.Before(mem.Fail(mem.Get, f.m.Diverged[0].Pages[0].Name, errLost))
	_, err := f.try(f.m, expire(5))
	require.ErrorIs(t, err, errLost)

	f.store.Before(nil)
	f.commit(bury)
	require.Equal(t, []string{f.Key(layout.ManifestName)}, f.named(f.m))
	require.Contains(t, f.keys(), f.Key(whole.LogName()), "a purge leaves it to the sweep")
}
