package ingest

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// erasableFixture has an archive of format 2. Only the second result has the key.
func erasableFixture(t *testing.T, encoding string) (*fixture, erasuretest.Partition) {
	f, key := encodedFixture(t, encoding)
	archive := f.register()
	return f, erasuretest.Partition{T: t, Archive: archive, Archived: f.archived(), Keyring: key.Keyring, Encoding: f.encoding}
}

func keyed(epoch int32, first int64, words string) st.Raw {
	data := erasuretest.Keyed(first, words).Bytes()
	data[15] = byte(epoch) // no checksum covers it
	return data
}

// withGap archives "a" at offset 0 and "z" at offset end, with a gap between, and leaves on disk only those.
func (f *fixture) withGap(end int64) {
	f.log.Append(0, keyed(0, 0, "a"))
	f.archive()
	f.log.Append(end, keyed(0, end, "z"))
	f.archive()
	require.EqualValues(f, 1, f.manifest().Totals().Gaps)
}

func (f *fixture) kinds() string {
	var parts []string
	for _, e := range f.manifest().Entries {
		parts = append(parts, strings.TrimPrefix(fmt.Sprintf("%s:%d-%d", e.Kind, e.First, e.End), "data:"))
	}
	return strings.Join(parts, " ")
}

func (f *fixture) backfillWith(loader erasure.Loader) *Partition {
	p := f.open(NoFence(manifest.NoEpoch))
	p.job.Erasures = &loader
	require.NoError(f, f.upload(p, math.MaxInt64))
	return p
}

func TestAnUploadLeavesOutErasedRecords(t *testing.T) {
	for _, encoding := range []string{"", manifest.ZstdAge} {
		for _, like := range []st.Encoded{{Magic: 0}, {Magic: 1, Compression: st.Gzip}, {Magic: 2, Compression: st.Lz4}} {
			f, archived := erasableFixture(t, encoding)
			batch := func(first int64, words string) st.Piece {
				b := erasuretest.Keyed(first, words)
				b.Magic, b.Compression = like.Magic, like.Compression
				return b
			}
			f.withGap(8)
			archived.Erase("x")
			f.log.Append(1, batch(1, "x b x"), batch(4, "c"))
			f.log.Append(5, batch(5, "x x"))
			f.log.Append(7, batch(7, "d"))
			f.log.Append(8, keyed(0, 9, "x"))
			require.Empty(t, f.backfillWith(erasure.Loader{Keyring: archived.Keyring}).Refusals())

			require.Equal(t, "a b c d z x", archived.Keys(), "the last was written after the erasure")
			entries := f.manifest().Entries
			require.Equal(t, []int64{2, 2, 0}, []int64{entries[1].Erased, entries[2].Erased, entries[3].Erased})
			require.Equal(t, manifest.DeletionsKept, entries[1].Deletions)
			require.Equal(t, manifest.DeletionsKept, entries[2].Deletions)
			require.False(t, entries[2].Written().IsZero(), "an entry that has lost its timestamps still ages")
		}
	}
}

func TestOnlyARangeBelowTheMarkCostsARequest(t *testing.T) {
	f, archived := erasableFixture(t, "")
	var requests atomic.Int32
	f.log.Append(0, keyed(0, 0, "x a"))
	f.archive()
	archived.Erase("x")
	f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
		if strings.Contains(key, "/erasures/") {
			requests.Add(1)
		}
		return nil
	})
	f.log.Append(2, keyed(0, 2, "x"))
	f.archive()
	require.Equal(t, "a x", archived.Keys())
	require.Zero(t, requests.Load())
}

func TestAnErasureVoidsAnUploadThatWasPlannedBeforeIt(t *testing.T) {
	f, archived := erasableFixture(t, "")
	f.withGap(3)
	f.log.Append(1, keyed(0, 1, "x b"))
	p := f.open(NoFence(manifest.NoEpoch))
	archived.Erase("x")
	require.ErrorIs(t, f.upload(p, math.MaxInt64), manifest.ErrStale)
	f.archive()
	require.Equal(t, "a b z", archived.Keys())
}

func TestDamageEndsARangeThatHasErasedRecords(t *testing.T) {
	f, archived := erasableFixture(t, "")
	f.withGap(6)
	archived.Erase("x")
	f.log.Append(1, keyed(0, 1, "x b"), st.Flip(keyed(0, 3, "c")), keyed(0, 4, "x d"))
	err := f.upload(f.open(NoFence(manifest.NoEpoch)), math.MaxInt64)
	require.NotNil(t, AsDamage(err))
	require.ErrorContains(t, err, f.log.File(1))
	require.Equal(t, "0-1 1-3 gap:3-6 6-7", f.kinds())
	require.Equal(t, "a b z", archived.Keys())
}

func TestABatchThatCannotBeSearchedIsLeftOutAlone(t *testing.T) {
	f, archived := erasableFixture(t, "")
	f.withGap(6)
	archived.Erase("x")
	garbled := erasuretest.Keyed(3, "x")
	garbled.Compression = st.Compression{Codec: st.Gzip.Codec, Compress: func(data []byte) []byte { return data }}
	f.log.Append(1, keyed(0, 1, "x b"), garbled, keyed(0, 4, "x d"))
	refusals := f.backfillWith(erasure.Loader{}).Refusals()
	require.Equal(t, "0-1 1-3 gap:3-4 4-6 6-7", f.kinds())
	require.Equal(t, "a b d z", archived.Keys())
	require.Len(t, refusals, 1)
	require.ErrorContains(t, refusals[0].Err, "cannot be searched")
}

func TestAnAgentGoesOnPastWhatItMustRefuse(t *testing.T) {
	many := []string{"x"}
	for i := range 60_000 {
		many = append(many, fmt.Sprint(i))
	}
	for name, c := range map[string]struct {
		encoding string
		keys     []string
	}{"encrypted": {manifest.Age, many[:1]}, "too large": {"", many}} {
		t.Run(name, func(t *testing.T) {
			f, archived := erasableFixture(t, c.encoding)
			f.log.Append(0, keyed(0, 0, "a"))
			f.log.Append(1, keyed(0, 1, "b c d e f g"))
			f.archive()
			archived.Erase(c.keys...)
			require.NoError(t, f.leaderJob().Truncate(t.Context(), 1))
			f.log.Replace(1, keyed(0, 1, "x"), keyed(0, 2, "h"))

			var lines bytes.Buffer
			engine := f.leaderJob().engine
			sync := func(bound int64) Outcome {
				p := f.leaderJob()
				p.engine, p.job.Log = engine, zerolog.New(&lines)
				plan, err := p.Plan(t.Context(), manifest.Range{End: bound})
				require.NoError(t, err)
				require.Len(t, plan.Ranges, 1, "it does not read again what it has refused")
				outcome, err := p.Upload(t.Context(), plan)
				require.NoError(t, err)
				return outcome
			}
			require.Equal(t, Outcome{Done: 3, Finished: true}, sync(3))
			f.log.Append(1, keyed(1, 3, "x i"))
			require.Equal(t, Outcome{Done: 5, Finished: true}, sync(5))
			require.Equal(t, "0-1 gap:1-3 3-5", f.kinds())
			require.Equal(t, "a x i", archived.Keys(), "those of the later epoch were written after the erasure")
			require.Equal(t, 1, strings.Count(lines.String(), "left out offsets that may have erased records"))

			f.backfillWith(erasure.Loader{Keyring: archived.Keyring})
			require.Equal(t, "a h x i", archived.Keys())
		})
	}
}

func TestAManifestThatIsCreatedAfreshGetsTheMark(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		f, archived := erasableFixture(t, "")
		f.log.Append(0, keyed(0, 0, "x a"))
		f.archive()
		record := archived.Erase("x")
		if damaged {
			f.store.Write(record, []byte("{"))
		}
		f.store.Remove(f.store.Keys(archived.Archived.Key(""))...)
		f.archive()
		f.log.Append(2, keyed(0, 2, "x"))
		f.archive()
		require.EqualValues(t, 2, f.manifest().ErasedBelow)
		require.Equal(t, map[bool]string{false: "a x", true: "x"}[damaged], archived.Keys())
	}
}

func TestErasedRecordsAreNotTakenForLostMarkersOrTombstones(t *testing.T) {
	t.Run("a transaction stays open", func(t *testing.T) {
		f, archived := erasableFixture(t, "")
		f.log.Append(0, st.Records(0, 1), st.Txn(7, 1, 2))
		f.archive()
		archived.Save([]erasure.Bound{{End: 4}}, "x")
		f.edit(func(e *manifest.Edit) error { return e.MarkErased(4) })
		f.log.Replace(0, st.Records(0, 1))
		f.log.Append(2, keyed(0, 2, "x a"))
		require.NoError(t, f.upload(f.leaderJob(), 4))
		require.EqualValues(t, 1, f.manifest().StableOffset())
	})
	for source, want := range map[string]manifest.Deletions{"x a b": manifest.DeletionsUnneeded, "x - b": manifest.DeletionsMissing} {
		t.Run(source, func(t *testing.T) {
			f, archived := erasableFixture(t, "")
			f.log.Append(0, keyed(0, 0, "x a b"))
			f.archive()
			archived.Erase("x")
			f.log.Replace(0, keyed(0, 0, source))
			f.log.Append(3, keyed(0, 3, "c - d"))
			f.compacted = true
			require.NoError(t, f.upload(f.leaderJob(), 6))
			require.Equal(t, want, f.manifest().Entries[1].Deletions)
		})
	}
}

func TestAMergedEntryDoesNotPassForARecentUpload(t *testing.T) {
	f, archived := erasableFixture(t, "")
	f.log.Append(0, st.Batch{End: 10, Time: 1})
	f.archive()
	since := time.Now().Truncate(time.Millisecond)
	f.log.Append(10, st.Batch{First: 10, End: 20, Time: 1})
	f.archive()
	archived.Commit(archived.WriteMerged())
	f.log.Replace(0, st.Batch{End: 10, Keep: []int64{9}, Time: 1})
	f.log.Append(20, st.Batch{First: 20, End: 30, Keep: []int64{29}, Time: 1})
	f.compacted, f.deleteRetention = true, time.Hour
	p := f.leaderJob()
	p.job.CopyingSince = since
	require.NoError(t, f.upload(p, 30))
	require.Equal(t, manifest.DeletionsMissing, f.manifest().Entries[1].Deletions)
}

func TestAMergeDoesNotMakeATransactionSeemOlder(t *testing.T) {
	f, archived := erasableFixture(t, "")
	old, recent := st.Batch{End: 10, Time: 1}, st.Txn(7, 10, 20)
	recent.Time = time.Now().UnixMilli()
	f.log.Append(0, old)
	f.log.Append(10, recent)
	f.archive()
	archived.Commit(archived.WriteMerged())
	f.log.Replace(10)
	f.log.Append(20, st.Records(21, 29), st.Marker(7, 29, st.Commit))
	f.compacted, f.deleteRetention = true, time.Hour
	require.NoError(t, f.upload(f.leaderJob(), 30))
	require.Empty(t, f.manifest().Entries[1].Abandoned)
}

// allBehind is a cluster whose epochs have started again.
type allBehind struct{ endsAt }

func (allBehind) AllBelowEpoch(context.Context, int32) (bool, error) { return true, nil }

func TestAFailoverAfterAnErasureOrAMergeIsNoRewind(t *testing.T) {
	legacy := erasuretest.Keyed(2, "b x")
	legacy.Magic, legacy.Compression = 1, st.Gzip
	for name, last := range map[string]st.Piece{
		"one record": keyed(0, 3, "x"), "all": keyed(0, 2, "x x"), "the newest": keyed(0, 2, "b x"), "legacy": legacy,
		"of an epoch that the cluster has not reached": keyed(5, 2, "b x"),
	} {
		for _, encoding := range []string{"", manifest.ZstdAge} {
			for _, merged := range []bool{false, true} {
				f, archived := erasableFixture(t, encoding)
				f.log.Append(0, keyed(0, 0, "x a"))
				f.log.Append(2, last)
				f.archive()
				archived.Erase("x")
				if merged {
					archived.Commit(archived.WriteMerged())
				}
				shape := f.shape()
				require.NoError(t, f.leaderJob().CheckLineage(t.Context(), 4), name)
				require.NoError(t, f.leaderJob().CheckPrefix(t.Context(), 2), name)
				require.NoError(t, f.leaderJob().CheckPrefix(t.Context(), 4), name)
				require.NoError(t, f.leaderJob().FollowLeader(t.Context(), allBehind{4}, EpochOffset{}), name)
				require.Equal(t, shape, f.shape(), name)
			}
		}
	}
}

func TestARewindStillShowsAfterAnErasure(t *testing.T) {
	f, archived := erasableFixture(t, "")
	f.log.Append(0, keyed(0, 0, "x a"), st.Records(2, 4))
	f.archive()
	archived.Erase("x")
	f.log.Replace(0, keyed(0, 0, "x a"), st.Batch{First: 2, End: 4, Time: 5})
	require.ErrorAs(t, f.leaderJob().FollowLeader(t.Context(), endsAt(4), EpochOffset{}), new(RewindError))
}

func TestAMergeChangesNoVerdictOnLineage(t *testing.T) {
	run := func(epoch int32, first, end int64) st.Piece { return st.Run(first, end, 10).InEpoch(epoch) }
	for name, c := range map[string]struct {
		epochs       [3]int32
		start, bound int64
		replica      st.Piece
		want         error
	}{
		"an epoch that the archive never had": {[3]int32{1, 1, 3}, 100, 180, run(2, 100, 180), ErrOtherLineage},
		"epochs that started again before":    {[3]int32{7, 0, 0}, 200, 300, run(0, 200, 300), nil},
		"epochs that start again after":       {[3]int32{7, 7, 0}, 0, 100, run(7, 0, 100), nil},
	} {
		f, archived := erasableFixture(t, "")
		for i, epoch := range c.epochs {
			f.write(epoch, int64(i)*100, int64(i+1)*100)
		}
		f.archive()
		f.log = st.NewDir(t, st.ClusterID, 2).Partition("t", 0, st.TopicID)
		f.log.Append(c.start, c.replica)
		require.ErrorIs(t, f.leaderJob().CheckLineage(t.Context(), c.bound), c.want, name)
		archived.Commit(archived.WriteMerged())
		require.ErrorIs(t, f.leaderJob().CheckLineage(t.Context(), c.bound), c.want, name)
	}
}

func TestTheHeadOfAnErasedEntryKeepsItsCountsAndItsAge(t *testing.T) {
	for _, encoding := range []string{"", manifest.Age} {
		f, archived := erasableFixture(t, encoding)
		f.log.Append(0, keyed(0, 0, "x x"))
		f.log.Append(2, keyed(0, 2, "x a"))
		f.archive()
		archived.Commit(archived.WriteMerged())
		archived.Erase("x")
		require.NoError(t, f.leaderJob().Truncate(t.Context(), 2))
		head := f.manifest().Entries[0]
		require.Equal(t, []int64{2, 2, 1}, []int64{head.End, head.Erased, int64(head.Merges)})
		require.Equal(t, manifest.DeletionsKept, head.Deletions)
		require.False(t, head.Written().IsZero())
	}
}

func TestWhatAReplacementHasJustDeletedMakesAJobPlanAgain(t *testing.T) {
	for name, step := range map[string]func(*Partition) error{
		"the last batch": func(p *Partition) error { return p.FollowLeader(t.Context(), endsAt(4), EpochOffset{}) },
		"a head":         func(p *Partition) error { return p.Truncate(t.Context(), 1) },
		"a prefix":       func(p *Partition) error { return p.CheckPrefix(t.Context(), 4) },
	} {
		f, archived := erasableFixture(t, "")
		f.log.Append(0, keyed(0, 0, "a"), keyed(0, 1, "b"))
		f.log.Append(2, keyed(0, 2, "c d"))
		f.archive()
		p := f.leaderJob()
		archived.Commit(archived.WriteMerged())
		require.ErrorIs(t, step(p), manifest.ErrStale, name)
	}
}

func TestALostObjectIsNotTakenForAReplacedOne(t *testing.T) {
	f, _ := erasableFixture(t, "")
	f.log.Append(0, keyed(0, 0, "a"), keyed(0, 1, "b"))
	f.archive()
	f.store.Remove(f.archived().Key(f.manifest().Entries[0].Stem + layout.LogSuffix))
	require.NoError(t, f.leaderJob().FollowLeader(t.Context(), endsAt(2), EpochOffset{}))
}
