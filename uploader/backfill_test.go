package uploader

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/logdir"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var errStore = errors.New("the store is down")

func uncommitted(o *BackfillOptions) { o.IncludeUncommitted = true }

func TestBackfillStopsAtTheReplicasOwnWatermark(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	f.log.SetHighWatermark(150)
	result := f.backfill()
	require.NoError(t, result.Err)
	require.True(t, result.Uncommitted)
	require.Equal(t, "0-100 100-150", f.shape())

	f.log.SetHighWatermark(200)
	result = f.backfill()
	require.False(t, result.Uncommitted)
	require.EqualValues(t, 50, result.Records)
	f.requireBytes(st.Run(0, 200, 10))
	require.Zero(t, f.backfill().Entries)
	require.Equal(t, 3, f.logObjects())
}

func TestAFailedCopyStillNamesTheUncommittedRecords(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	f.log.SetHighWatermark(150)
	f.onUpload(100, func(context.Context) error { return errStore })
	result := f.backfill()
	require.ErrorIs(t, result.Err, errStore)
	require.True(t, result.Uncommitted)
}

func TestATornTailIsLoggedWithItsFile(t *testing.T) {
	f := newFixture(t)
	f.log.Append(100, st.Run(100, 150, 10), st.Flip(st.Raw(st.Records(150, 160).Bytes())))
	f.log.SetHighWatermark(150)
	require.NoError(t, f.backfill(uncommitted).Err)
	require.Regexp(t, filepath.Base(f.log.File(100))+".*the log ends here", f.lines.String())
	require.NotContains(t, f.lines.String(), "another replica")
}

func TestDryRunWritesNothingAndCountsTheSameBytes(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	for _, committed := range []int64{130, 180} {
		f.log.SetHighWatermark(committed)
		f.store.ResetCounts()
		planned := f.backfill(func(o *BackfillOptions) { o.DryRun = true })
		require.Zero(t, f.store.Count(memstoretest.Put, memstoretest.PutIf, memstoretest.Delete))

		var done, total int64
		copied := f.backfill(func(o *BackfillOptions) { o.Progress = func(d, t int64) { done, total = d, t } })
		require.Positive(t, copied.Bytes)
		require.Equal(t, []int64{copied.Entries, copied.Bytes, copied.Bytes, copied.Bytes}, []int64{planned.Entries, planned.Bytes, done, total})
	}
}

func TestTheEndNeverPassesASegmentThatFailed(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200, 300)
	later := make(chan struct{})
	f.store.After(func(_ context.Context, _ memstoretest.Op, key string) error {
		if matched, _ := filepath.Match("00000000000000000200.*.timeindex", filepath.Base(key)); matched {
			close(later)
		}
		return nil
	})
	f.onUpload(100, func(context.Context) error { <-later; return errStore })
	require.ErrorIs(t, f.backfill().Err, errStore)
	require.Equal(t, "0-100", f.shape())

	f.store.Before(nil)
	f.store.After(nil)
	require.NoError(t, f.backfill().Err)
	f.requireBytes(st.Run(0, 300, 10))
}

func TestDamageIsNamedAndNeverArchived(t *testing.T) {
	batch := st.Records(150, 160).Bytes()
	huge := slices.Clone(batch)
	copy(huge[8:], []byte{0x7f, 0xff, 0xff, 0xff})
	for name, damaged := range map[string]st.Raw{
		"flipped bit": st.Flip(st.Raw(batch)), "torn": batch[:len(batch)/2], "zeros": make([]byte, 4096), "2 GiB": huge,
	} {
		t.Run(name+" below the watermark", func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(100, st.Run(100, 150, 10), damaged)
			f.write(0, 200, 300)
			other := f.sibling("u", st.OtherTopicID)
			other.write(0, 0, 100)

			result := f.backfill()
			require.ErrorContains(t, result.Err, f.log.File(100))
			require.ErrorContains(t, result.Err, "another replica")
			require.EqualValues(t, len(st.Run(100, 150, 10).Bytes()), ingest.AsDamage(result.Err).Position)
			require.Equal(t, "100-150 gap:150-200 200-300", f.shape())
			require.Equal(t, "0-100", other.shape())

			sound := f.replica(2)
			sound.write(0, 100, 170, 300)
			require.NoError(t, sound.backfill().Err)
			f.requireBytes(st.Run(100, 300, 10))
		})
		t.Run(name+" past the watermark", func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(100, st.Run(100, 150, 10), damaged)
			f.log.SetHighWatermark(150)
			require.NoError(t, f.backfill().Err)
			require.NoError(t, f.backfill(uncommitted).Err)
			f.requireBytes(st.Run(100, 150, 10))
		})
	}
}

func TestIncludeUncommittedRescuesTheTail(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		require.NoError(t, os.Remove(filepath.Join(f.dir.Path, "replication-offset-checkpoint")))
		old := f.sibling("old", "")
		old.id.TopicID = layout.ZeroTopicID
		old.log.Append(0, st.Legacy{End: 5}, st.Legacy{Magic: 1, First: 5, End: 20, Gzip: true}, st.Records(20, 30))

		require.ErrorIs(t, f.backfill().Err, logdir.ErrNoWatermark)
		require.Equal(t, "none", f.shape())
		require.NoError(t, f.backfill(uncommitted).Err)
		f.requireBytes(st.Run(0, 200, 10))
		require.Equal(t, "0-30", old.shape())
	})
}

func TestBackfillCommitsNothingOfALogThatWasTruncatedMeanwhile(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.store.After(memstoretest.Once(memstoretest.Put, layout.LogSuffix, func() error { f.log.SetHighWatermark(50); return nil }))
	require.ErrorContains(t, f.backfill().Err, "truncated")
	require.Empty(t, f.shape())
}

func TestEarlierHistoryGoesInWithoutEverOpeningAGap(t *testing.T) {
	f := newFixture(t)
	f.write(0, 300, 400)
	f.backfill()
	longer := f.replica(2)
	longer.write(0, 0, 100, 200, 350)
	longer.onUpload(0, func(context.Context) error { return errStore })
	require.ErrorIs(t, longer.backfill().Err, errStore)
	require.Equal(t, "100-200 200-300 300-400", f.shape())
}

func TestAReplicaThatDoesNotReachTheArchiveRecordsAGap(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.backfill()
	later := f.replica(2)
	later.write(0, 250, 300)
	result := later.backfill()
	require.NoError(t, result.Err)
	require.Equal(t, []manifest.Range{{First: 100, End: 250}}, result.Gaps)
	require.Contains(t, f.lines.String(), "recorded a gap")
}

func TestBackfillLeavesOutWhatIsBelowTheFloor(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.backfill()
	f.expire(155)
	f.write(0, 100, 200, 300)
	result := f.backfill()
	require.NoError(t, result.Err)
	require.Equal(t, manifest.Range{End: 155}, result.BelowFloor)
	require.Equal(t, "150-200 200-300", f.shape(), "only the batch that the floor falls in")
	require.EqualValues(t, 155, f.manifest().Start())
}

func TestAFloorThatRisesDuringTheUploadHolds(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.store.After(memstoretest.Once(memstoretest.Put, layout.LogSuffix, func() error { f.expire(50); return nil }))
	require.NoError(t, f.backfill().Err)
	require.Equal(t, "50-100", f.shape())
}

func TestBackfillStopsWhereTheEpochsDisagree(t *testing.T) {
	f := newFixture(t)
	f.log.Append(0, st.Run(0, 100, 10), st.Run(100, 200, 10).InEpoch(2))
	f.log.SetHighWatermark(200)
	f.backfill()
	for offset, log := range map[string][]st.Piece{
		"offset 100": {st.Run(0, 300, 10)},
		"offset 60":  {st.Run(0, 60, 10), st.Run(60, 300, 10).InEpoch(3)},
		"offset 150": {st.Run(0, 100, 10), st.Run(100, 150, 10).InEpoch(2), st.Run(150, 300, 10).InEpoch(3)},
	} {
		other := f.replica(2)
		other.log.Append(0, log...)
		other.log.SetHighWatermark(300)
		err := other.backfill().Err
		require.ErrorIs(t, err, ingest.ErrOtherLineage)
		require.ErrorContains(t, err, offset)
	}
	deposed := f.replica(3)
	deposed.write(1, 200, 300)
	require.ErrorIs(t, deposed.backfill().Err, ingest.ErrOtherLineage, "epochs cannot fall")
	require.Equal(t, "0-200", f.shape())
}

func TestBackfillRefusesALogWithOtherBatches(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.backfill()
	other := f.replica(2)
	other.log.Append(0, st.Run(0, 210, 7))
	other.log.SetHighWatermark(210)
	require.ErrorContains(t, other.backfill().Err, "inside a batch that starts at")
}

func TestOffsetsMissingBetweenSegmentsAreAGapUnlessCompacted(t *testing.T) {
	for shape, cleaned := range map[string]bool{"0-50 gap:50-200 200-300": false, "0-50 empty:50-200 200-300": true} {
		t.Run(shape, func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(0, st.Records(0, 10), st.Records(40, 50))
			f.log.Append(100)
			f.write(0, 200, 300)
			if cleaned {
				f.log.SetCleaned(200)
			}
			require.NoError(t, f.backfill().Err)
			require.Equal(t, shape, f.shape())
		})
	}
}

func TestDeletedFilesCountOnlyIfTheyJoinTheLog(t *testing.T) {
	for end, shape := range map[int64]string{200: "0-100 100-200 200-300", 190: "200-300", 210: "200-300"} {
		t.Run(fmt.Sprint("ending at ", end), func(t *testing.T) {
			f := newFixture(t)
			f.write(0, 0, 100, end)
			f.write(0, 200, 300)
			f.log.Drop(0, 100)
			require.NoError(t, f.backfill(includeDeleted).Err)
			require.Equal(t, shape, f.shape())
			require.Equal(t, end != 200, contains(f.lines, "left out a deleted segment"))
		})
	}
}

func TestBackfillReadsADirectoryThatDiedMidCompaction(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200, 300)
	f.log.SetCleaned(0)
	require.NoError(t, os.WriteFile(f.log.File(0)+".swap", st.Join(st.Records(20, 30), st.Records(150, 160)), 0o600))
	f.log.Drop(0)
	require.NoError(t, f.backfill().Err)
	f.requireBytes(st.Records(20, 30), st.Run(100, 300, 10))
}

func TestOffsetsTooFarApartForOneIndexAreSplit(t *testing.T) {
	const far = 1 << 32
	f := newFixture(t)
	f.log.Append(0, st.Records(0, 10), st.Batch{First: far, End: far + 10, Time: st.BaseTime})
	f.log.SetHighWatermark(far + 10)
	require.NoError(t, f.backfill().Err)
	require.Equal(t, "0-10 empty:10-4294967296 4294967296-4294967306", f.shape())
}

func TestRacingBackfillsFromReplicasThatRolledElsewhere(t *testing.T) {
	f := newFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	var backfills sync.WaitGroup
	results := make([]Backfilled, 4)
	for i := range results {
		offsets := []int64{int64(i) * 200}
		for last := offsets[0]; last < 2000; offsets = append(offsets, last) {
			last = min(last+10*(1+random.Int64N(12)), 2000)
		}
		replica := f.replica(int32(i))
		replica.write(0, offsets...)
		backfills.Go(func() { results[i] = replica.backfill() })
	}
	backfills.Wait()
	for _, result := range results {
		require.NoError(t, result.Err)
	}
	f.requireBytes(st.Run(0, 2000, 10))
}

func TestBackfillNamesWhatIsWrongWithItsOptions(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.backfill()
	foreign := st.NewDir(t, st.OtherTopicID, 1).Path
	for message, change := range map[string]func(*Options){
		"no such file":          func(o *Options) { o.LogDirs = append(o.LogDirs, "/no/such/dir") },
		"no log directory":      func(o *Options) { o.LogDirs = []string{"/no/such/*"} },
		"one partition's":       func(o *Options) { o.LogDirs = []string{f.log.Path} },
		"one cluster at a time": func(o *Options) { o.LogDirs = append(o.LogDirs, foreign) },
		"another Kafka cluster": func(o *Options) { o.LogDirs, o.Cluster = []string{foreign}, st.ClusterID },
		"--cluster":             func(o *Options) { o.LogDirs = []string{st.NewDir(t, "", 1).Path} },
	} {
		o := f.options()
		change(&o)
		f.store.ResetCounts()
		_, err := Backfill(t.Context(), BackfillOptions{Options: o})
		require.ErrorContains(t, err, message)
		require.Zero(t, f.store.Count(memstoretest.Put, memstoretest.PutIf), message)
	}
}

func TestAnEpochAboveTheBrokersLastIsDamage(t *testing.T) {
	f := newFixture(t)
	f.log.Append(0, st.Run(0, 90, 10), st.Records(90, 100).InEpoch(1<<20))
	f.write(2, 100, 200)
	require.NoError(t, os.WriteFile(filepath.Join(f.log.Path, "leader-epoch-checkpoint"), []byte("0\r\n2\r\n0 0\r\n1 90\r\n"), 0o600))
	require.ErrorContains(t, f.backfill().Err, "leader epoch 1048576")
	require.Equal(t, "0-90 gap:90-100 100-200", f.shape())
}

func TestBackfillGoesOnWithoutItsBrokers(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	dying, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer dying.Close()
	go func() {
		for conn, err := dying.Accept(); err == nil; conn, err = dying.Accept() {
			conn.Close()
		}
	}()
	require.NoError(t, f.backfill(func(o *BackfillOptions) { o.Brokers = []string{dying.Addr().String()} }).Err)
	require.Equal(t, "0-100", f.shape())
	require.Contains(t, f.lines.String(), "without the brokers")
}
