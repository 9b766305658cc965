package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

// migration is a directory that is laid out as Pinterest's uploader does, and a store.
type migration struct {
	t             *testing.T
	bucket, store string
}

func newMigration(t *testing.T) migration {
	t.Parallel()
	return migration{t, t.TempDir(), filepath.Join(t.TempDir(), "store")}
}

func (m migration) upload(folder string, base int64, pieces ...st.Piece) {
	require.NoError(m.t, os.MkdirAll(filepath.Join(m.bucket, folder), 0o700))
	require.NoError(m.t, os.WriteFile(filepath.Join(m.bucket, folder, fmt.Sprintf("%020d.log", base)), st.Join(pieces...), 0o400))
}

// run also requires that the bucket is left as it was.
func (m migration) run(flags ...string) result {
	files := func() (all []string) {
		require.NoError(m.t, filepath.Walk(m.bucket, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				all = append(all, fmt.Sprint(path, info.Size(), info.ModTime()))
			}
			return err
		}))
		return all
	}
	before := files()
	r := sediment(m.t, append([]string{"backfill", "--from-pinterest", m.bucket, "--store", m.store}, flags...)...)
	require.Equal(m.t, before, files())
	return r
}

func (m migration) command(args ...string) result {
	return sediment(m.t, append(args, "--store", m.store)...)
}

// archived returns the extent and the gaps of the first partition, once the archive has passed verify.
func (m migration) archived() string {
	m.command("verify", "--deep").ok(m.t)
	line := jsonLines[struct {
		Start int64      `json:"start_offset"`
		End   int64      `json:"end_offset"`
		Gaps  [][2]int64 `json:"gaps"`
	}](m.t, m.command("ls", "--json").ok(m.t))[0]
	return fmt.Sprint(line.Start, line.End, line.Gaps)
}

// archiveLive backfills t-0 from a broker's disk.
func (m migration) archiveLive(topicID string, piece st.Piece, end int64, flags ...string) {
	dir := st.NewDir(m.t, st.ClusterID, 1)
	log := dir.Partition("t", 0, topicID)
	log.Append(0, piece)
	log.SetHighWatermark(end)
	m.command(append([]string{"backfill", "--log-dir", dir.Path, "--cluster", "prod"}, flags...)...).ok(m.t)
}

func TestAnImportStoresOverlapsOnceAndAddsOnlyWhatIsNew(t *testing.T) {
	m := newMigration(t)
	m.upload("prod/t-0", 10, st.Run(10, 30, 5))
	m.upload("101/prod/t-0", 20, st.Run(20, 40, 5))
	m.upload("101/prod/t-0", 50, st.Run(50, 60, 5))
	m.upload("110/prod/u-3", 0, st.Run(0, 10, 5))
	require.Contains(t, m.run("--dry-run").ok(t), "Would copy 4 entries")
	require.NoDirExists(t, m.store)

	output := m.run("--topic", "t").ok(t)
	require.Contains(t, output, "Copied 40 records")
	require.Regexp(t, `t-0: recorded a gap.*\[40, 50\)`, output)
	require.Equal(t, "10 60 [[40 50]]", m.archived())
	require.Contains(t, m.run("--topic", "t").ok(t), "Copied 0 records")

	m.upload("prod/t-0", 0, st.Run(0, 15, 5))
	m.upload("prod/t-0", 35, st.Run(35, 70, 5))
	require.Contains(t, m.run().ok(t), "Copied 40 records")
	require.Equal(t, "0 70 []", m.archived())
}

func TestAnImportRefusesBadInputBeforeItWrites(t *testing.T) {
	m := newMigration(t)
	m.run().failed(t, 1, m.bucket, "it is empty")
	m.upload("prod/t-0", 0, st.Run(0, 10, 5))
	m.run("--cluster", "main").failed(t, 1, `no segments of cluster "main", only of prod`, "--pinterest-cluster")
	m.run("--skip", "t-1:0").failed(t, 1, "no such partition")
	m.run("--skip", "t-0").failed(t, 2, "as in orders-0:1500")
	m.run("--history", "0").failed(t, 2, "--history")
	m.run("--log-dir", m.bucket).failed(t, 2, "--log-dir cannot go with")
	m.run("--from-pinterest", "s3://other").failed(t, 2, "more than once")
	m.command("backfill", "--history", "1").failed(t, 2, "--history needs --from-pinterest")
	m.command("backfill", "--from-pinterest", "").failed(t, 2, "--from-pinterest")
	m.command("backfill", "--from-pinterest", m.bucket+"/missing").failed(t, 1, "missing")
	m.command("backfill", "--from-pinterest", recordedArchive(t)).failed(t, 1, "a Sediment archive")
	migration{t, m.bucket, m.bucket + "/archive"}.run().failed(t, 2, "--store lies in --from-pinterest")
	require.NoDirExists(t, m.store)
	require.NoDirExists(t, m.bucket+"/missing")

	m.run("--topic", "x*").failed(t, 1, "no topic of the bucket's cluster prod")
	m.run("--cluster", "main", "--pinterest-cluster", "prod").ok(t)
	m.run().failed(t, 1, `the store has archive "main", and none named "prod"`)
}

func TestAnImportNeverMixesAnotherHistoryIntoTheArchive(t *testing.T) {
	const afterwards = st.BaseTime + 3600_000
	for reason, c := range map[string]struct {
		base  int64
		batch st.Batch
	}{
		"different records at offset 15": {15, st.Batch{First: 15, End: 25, Epoch: 2, Time: afterwards}},
		"leader epochs step back":        {30, st.Batch{First: 30, End: 35, Epoch: 0, Time: afterwards}},
		"timestamps step back":           {0, st.Batch{First: 0, End: 10, Epoch: 2, Time: afterwards}},
	} {
		t.Run(reason, func(t *testing.T) {
			m := newMigration(t)
			m.upload("prod/t-0", 10, st.Run(10, 20, 5).InEpoch(2))
			m.run().ok(t)
			m.upload("prod/t-0", c.base, c.batch)
			m.run().failed(t, 1, "imported only history 1 of 2", reason)
			m.run("--history", "1").ok(t)
			m.run("--history", "2").failed(t, 1, "imported nothing")

			// The archive alone is enough to show it.
			m.run("--skip", "t-0:10", "--dry-run").failed(t, 1, reason, "the archive")
			m.run("--skip", "t-0:10").failed(t, 1, reason, "the archive")
			require.Equal(t, "10 20 []", m.archived())
			require.Contains(t, m.run("--history", "2", "--cluster", "other", "--pinterest-cluster", "prod").ok(t), "in 1 entry")
		})
	}
}

func TestAnImportChecksEachBatchAndAnotherSegmentFillsTheGap(t *testing.T) {
	m := newMigration(t)
	m.upload("prod/t-0", 0, st.Run(0, 30, 5))
	m.upload("prod/t-0", 5, st.Run(5, 15, 5), st.Flip(st.Records(15, 20)), st.Run(20, 40, 5))
	m.upload("prod/t-0", 40, st.Run(40, 50, 5))
	m.run().failed(t, 1, "prod/t-0/00000000000000000005.log", "checksum")
	require.Equal(t, "0 50 [[15 40]]", m.archived())
	m.run("--skip", "t-0:5").ok(t)
	require.Equal(t, "0 50 [[30 40]]", m.archived())
}

func TestAnImportBringsBackNothingThatWasTrimmedOrErased(t *testing.T) {
	m, key := newMigration(t), keystest.New(t)
	encrypted := []string{"--encrypt-to", key.Public, "--identity-file", key.File}
	m.upload("prod/t-0", 0, erasuretest.Keyed(0, "a"))
	m.upload("prod/t-0", 1, erasuretest.Keyed(1, "gone b"))
	m.upload("prod/t-0", 5, erasuretest.Keyed(5, "c"))
	m.run(encrypted...).ok(t)
	m.command("trim", "--topic", "t", "--partition", "0", "--before-offset", "1", "--yes").ok(t)
	m.command("erase", "--topic", "t", "--key", "gone", "--identity-file", key.File, "--yes").ok(t)

	m.upload("prod/t-0", 3, erasuretest.Keyed(3, "d gone"))
	m.run().failed(t, 1, "the topic is encrypted")
	m.run(encrypted[:2]...).failed(t, 1, "left out offsets [3, 5)", "--identity-file")
	output := m.run(encrypted...).ok(t)
	require.Contains(t, output, "left out 1 record that an erasure has removed")
	require.Contains(t, output, "left out offsets [0, 1), which are below the floor")
	output = m.command("consume", "--topic", "t", "--format", "json", "--identity-file", key.File).ok(t)
	require.Len(t, jsonLines[struct{}](t, output), 3)
	require.NotContains(t, output, "gone")
}

func TestAnImportWithoutBrokersNeverStandsForALiveTopic(t *testing.T) {
	for _, id := range []string{st.TopicID, layout.ZeroTopicID} {
		for _, importFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(id, importFirst), func(t *testing.T) {
				m := newMigration(t)
				m.upload("prod/t-0", 0, st.Run(0, 20, 5))
				records := func(flags ...string) int {
					return len(jsonLines[struct{}](t, m.command(append([]string{"consume", "--topic", "t", "--format", "json"}, flags...)...).ok(t)))
				}
				if importFirst {
					m.run().ok(t)
					require.Equal(t, 20, records())
				}
				m.archiveLive(id, st.Records(0, 3), 3)
				m.run().ok(t)
				require.Equal(t, 3, records())
				require.Equal(t, 20, records("--topic-id", pinterest.TopicID))
			})
		}
	}
}

func TestAnImportWithoutBrokersUndoesNoEncryptionOrErasureOfTheLiveTopic(t *testing.T) {
	m, key := newMigration(t), keystest.New(t)
	m.upload("prod/t-0", 0, erasuretest.Keyed(0, "gone b"))
	m.archiveLive(st.TopicID, erasuretest.Keyed(0, "gone b"), 2, "--encrypt-to", key.Public)
	m.run().failed(t, 1, "the topic is encrypted")
	m.command("erase", "--topic", "t", "--key", "gone", "--identity-file", key.File, "--yes").ok(t)
	m.run("--encrypt-to", key.Public).failed(t, 1, "records were erased from the topic with id "+st.TopicID)
	require.NotContains(t, m.command("ls").ok(t), pinterest.TopicID)
}
