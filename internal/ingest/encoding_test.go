package ingest

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/transaction"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// register makes the archive, in format 1, and the topic's record.
func (f *fixture) register() *manifest.Archive {
	archive, err := manifest.Claim{ClusterID: st.ClusterID}.Open(f.Context(), f.store)
	require.NoError(f, err)
	_, err = archive.UpdateTopic(f.Context(), "t", st.TopicID, func(t *manifest.Topic) error { t.Partitions = 1; return nil })
	require.NoError(f, err)
	return archive
}

// encodedFixture also returns the key, which no job gets.
func encodedFixture(t *testing.T, encoding string) (*fixture, keystest.Key) {
	f, key := newFixture(t), keystest.New(t)
	require.NoError(t, f.register().Upgrade(t.Context()))
	f.encoding = entrytest.Encoding(encoding, key.Recipients)
	return f, key
}

func (f *fixture) requireBytes(key keystest.Key, want ...st.Piece) {
	var got []byte
	for _, e := range f.manifest().Entries {
		require.Empty(f, entry.Verify(f.Context(), f.archived(), e, key.Keyring))
		log, err := entry.NewLog(f.archived(), e, key.Keyring).ReadAll(f.Context())
		require.NoError(f, err)
		got = append(got, log...)
	}
	require.Equal(f, manifest.Describe(st.Join(want...)), manifest.Describe(got))
}

// endsAt is a leader in whose log every epoch ends at one offset.
type endsAt int64

func (end endsAt) EpochEnd(_ context.Context, asked int32) (EpochOffset, error) {
	return EpochOffset{int64(end), asked}, nil
}

func (endsAt) AllBelowEpoch(context.Context, int32) (bool, error) { return false, nil }

func TestANewLeaderComparesAnEncodedEntryWithNoKey(t *testing.T) {
	for _, encoding := range entrytest.Encodings {
		f, _ := encodedFixture(t, encoding)
		f.write(0, 0, 100)
		f.archive()
		require.Equal(t, encoding, f.manifest().Entries[0].Encoding)
		for _, c := range []struct {
			last st.Piece
			want comparison
		}{
			{st.Records(90, 100), sameBatch},
			{st.Batch{First: 90, End: 100, Keep: []int64{91}}, undecided},
			{st.Records(90, 100).InEpoch(1), undecided},
			{st.Batch{First: 90, End: 100, Value: []byte("of another size")}, undecided},
			{st.Batch{First: 90, End: 100, Time: st.BaseTime / 2}, rewritten},
		} {
			f.log.Replace(0, st.Run(0, 90, 10), c.last)
			found, err := f.leaderJob().compareBatchAt(t.Context(), 99)
			require.NoError(t, err)
			require.Equal(t, c.want, found, "%s: %+v", encoding, c.last)
		}
		require.ErrorAs(t, f.leaderJob().FollowLeader(t.Context(), endsAt(100), EpochOffset{}), new(RewindError))
		require.ErrorIs(t, f.leaderJob().CheckPrefix(t.Context(), 100), ErrOtherLineage)
	}
}

func TestATruncationInsideAnEncodedEntryReopensItsTransactions(t *testing.T) {
	for _, encoding := range entrytest.Encodings {
		f, key := encodedFixture(t, encoding)
		head := st.Batches{st.Txn(7, 0, 10), st.Txn(8, 10, 19), st.Marker(8, 19, st.Abort), st.Records(20, 30), st.Txn(7, 30, 40)}
		f.log.Append(0, head, st.Marker(7, 40, st.Commit), st.Txn(9, 41, 50))
		f.archive()
		require.EqualValues(t, 41, f.manifest().StableOffset())

		tail := st.Batches{st.Marker(7, 40, st.Abort), st.Records(41, 60)}.InEpoch(1)
		f.log.Replace(0, head, tail)
		p := f.leaderJob()
		require.NoError(t, p.FollowLeader(t.Context(), endsAt(40), EpochOffset{}))
		m := f.manifest()
		require.Equal(t, "0-40", f.shape())
		require.Len(t, m.Open, 1)
		require.Equal(t, []int64{7, 0}, []int64{m.Open[0].Producer, m.Open[0].First})
		require.Equal(t, m.Entries[0].Encrypted(), m.Entries[0].Stored.Stem != "")
		transactions, err := f.archived().ReadTransactions(t.Context(), m.Entries[0])
		require.NoError(t, err)
		require.Equal(t, []manifest.AbortedTransaction{{Producer: 8, First: 10, Marker: 19}}, transactions.Aborted)

		f.expire(15)
		oldest, err := new(transaction.Finder).Oldest(t.Context(), f.archived(), f.manifest())
		require.NoError(t, err)
		require.EqualValues(t, 30, oldest.First)

		require.NoError(t, f.upload(f.leaderJob(), 60))
		require.EqualValues(t, 60, f.manifest().StableOffset())
		f.edit(func(e *manifest.Edit) error {
			return e.DropDiverged(t.Context(), func(manifest.Divergence) bool { return true })
		})
		f.requireBytes(key, head, tail)
	}
}

func TestAWriterWithNoRecipientsStoresNothingOfAnEncryptedTopic(t *testing.T) {
	f, key := newFixture(t), keystest.New(t)
	archive := f.register()
	f.write(0, 0, 100, 200, 300)
	require.NoError(t, f.upload(f.leaderJob(), 100))
	unaware := f.leaderJob()
	require.NoError(t, archive.Upgrade(t.Context()))
	_, err := archive.UpdateTopic(t.Context(), "t", st.TopicID, func(t *manifest.Topic) error {
		t.AddRecipients(key.Public)
		return nil
	})
	require.NoError(t, err)

	before := f.store.Keys("")
	require.ErrorIs(t, f.upload(unaware, 300), ErrEncrypted, "it has not heard of the upgrade")
	for _, f.encoding = range []entry.Encoding{{}, {Compress: true}} {
		require.ErrorIs(t, f.upload(f.leaderJob(), 300), ErrEncrypted)
		require.ErrorIs(t, f.leaderJob().Truncate(t.Context(), 50), ErrEncrypted, "the head would be copied")
	}
	f.store.Remove(layout.TopicKey(st.ClusterID, "t", st.TopicID))
	require.ErrorIs(t, f.upload(f.leaderJob(), 300), manifest.ErrNeedsRepair)
	require.Subset(t, before, f.store.Keys(""))

	f.register()
	f.encoding.EncryptTo = key.Recipients
	require.NoError(t, f.leaderJob().Truncate(t.Context(), 50))
	require.Equal(t, manifest.ZstdAge, f.manifest().Entries[0].Encoding)
	f.requireBytes(key, st.Run(0, 50, 10))
}

func TestAJobThatBeganBeforeAnUpgradeCanEncodeAfterIt(t *testing.T) {
	f := newFixture(t)
	archive := f.register()
	f.write(0, 0, 100)
	f.encoding.Compress = true
	p := f.leaderJob()
	require.ErrorIs(t, f.upload(p, 100), manifest.ErrNeedsUpgrade)
	require.Len(t, f.store.Keys(f.archived().Key("")), 1)
	require.NoError(t, archive.Upgrade(t.Context()))
	require.NoError(t, f.upload(p, 100))
	require.Equal(t, manifest.Zstd, f.manifest().Entries[0].Encoding)
}

func TestASegmentOfTooManyBatchesIsDividedAlsoBeforeTheArchivesStart(t *testing.T) {
	f, key := encodedFixture(t, manifest.Age)
	end := entry.MaxBatches(f.encoding) + 10
	last := st.Records(end, end+10)
	f.log.Append(end, last)
	f.archive()
	many := st.Raw(st.Legacy{End: end}.Bytes()) // the smallest batches that there are
	f.log.Append(0, many)
	require.NoError(t, f.upload(f.open(NoFence(manifest.NoEpoch)), math.MaxInt64))
	require.Equal(t, "0-100000 100000-100010 100010-100020", f.shape())
	f.requireBytes(key, many, last)
}

func TestTheSoundPartOfADamagedSegmentIsEncoded(t *testing.T) {
	for _, encoding := range entrytest.Encodings {
		f, key := encodedFixture(t, encoding)
		f.log.Append(0, st.Run(0, 50, 10), st.Flip(st.Records(50, 60)), st.Records(60, 70))
		require.NotNil(t, AsDamage(f.upload(f.leaderJob(), 70)))
		f.requireBytes(key, st.Run(0, 50, 10))
	}
}

func TestALongJobStopsStoringInTheClearOnceTheTopicIsEncrypted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, key := encodedFixture(t, "")
		f.write(0, 0, 100, 200, 300)
		p := f.leaderJob()
		p.job.Cautious = true // so that the second range waits for the first commit
		f.confirm = func() error {
			time.Sleep(time.Hour)
			_, err := p.engine.Archive.UpdateTopic(t.Context(), "t", st.TopicID, func(t *manifest.Topic) error {
				t.AddRecipients(key.Recipients.Names()...)
				return nil
			})
			return err
		}
		require.ErrorIs(t, f.upload(p, 300), ErrEncrypted)
		require.Equal(t, "0-100", f.shape())
		require.Len(t, f.store.Keys(f.archived().Key("0")), 3, "only the first entry's objects")
	})
}
