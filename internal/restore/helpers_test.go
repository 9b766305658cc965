package restore

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var orders = layout.Partition{Topic: "orders", TopicID: segmenttest.TopicID}

// fixture is an archive of orders-0, and the options to restore it with.
type fixture struct {
	t       *testing.T
	store   *memstoretest.Store
	archive *manifest.Archive
	options Options
}

func newFixture(t *testing.T) *fixture {
	s := memstoretest.New()
	a, err := manifest.Claim{Cluster: "prod"}.Open(t.Context(), s)
	require.NoError(t, err)
	return &fixture{t, s, a, Options{Match: func(string, string) bool { return true }}}
}

// add archives an entry, and returns the key of its log.
func (f *fixture) add(first int64, pieces ...segmenttest.Piece) string {
	return archivetest.Add(f.t, f.archive, orders, first, pieces...)
}

// at returns the time of an offset.
func at(offset int64) Time {
	return Time{fmt.Sprint("offset ", offset), segmenttest.BaseTime + 1000*offset}
}

// newTarget returns the log directory of a stopped broker that has just created orders.
func (f *fixture) newTarget() string {
	dir := segmenttest.NewDir(f.t, segmenttest.ClusterID, 1)
	dir.Partition("orders", 0, segmenttest.OtherTopicID).Append(0)
	return dir.Path
}

func (f *fixture) restore(dirs ...string) ([]*Topic, error) {
	return ToLogDirs(f.t.Context(), f.archive, dirs, f.options)
}

// restored returns a new target after a restore.
func (f *fixture) restored() string {
	f.t.Helper()
	dir := f.newTarget()
	_, err := f.restore(dir)
	require.NoError(f.t, err)
	return dir
}

// refused requires an error, and that the directory is as it was.
func (f *fixture) refused(dir, message string) {
	f.t.Helper()
	before := tree(f.t, dir)
	_, err := f.restore(dir)
	require.ErrorContains(f.t, err, message)
	require.Equal(f.t, before, tree(f.t, dir))
}

// tree returns every file's content by its path, and "" for a directory. It leaves out the lock.
func tree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == ".lock" {
			return err
		}
		var data []byte
		if entry.Type().IsRegular() {
			data, err = os.ReadFile(filepath.Join(dir, path))
		}
		files[path] = string(data)
		return err
	}))
	return files
}

func joined(t *testing.T, dir, suffix string) (data []byte) {
	paths, err := filepath.Glob(filepath.Join(dir, "orders-0", "*"+suffix))
	require.NoError(t, err)
	for _, path := range paths {
		part, err := os.ReadFile(path)
		require.NoError(t, err)
		data = append(data, part...)
	}
	return data
}

// consume returns the offsets that a client sees of orders-0, and where it ends up.
func consume(t *testing.T, dir string, level kgo.IsolationLevel) (offsets []int64, end int64) {
	response := &kmsg.FetchResponseTopicPartition{RecordBatches: joined(t, dir, ".log")}
	for element := range slices.Chunk(joined(t, dir, ".txnindex"), 34) {
		response.AbortedTransactions = append(response.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{
			ProducerID: int64(be.Uint64(element[2:])), FirstOffset: int64(be.Uint64(element[10:])),
		})
	}
	fetched, end := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{IsolationLevel: level}, response, kgo.DefaultDecompressor(), nil)
	require.NoError(t, fetched.Err)
	for _, r := range fetched.Records {
		require.True(t, strings.Contains(string(r.Value), fmt.Sprint(r.Offset)), "offset %d has %q", r.Offset, r.Value)
		offsets = append(offsets, r.Offset)
	}
	return offsets, end
}

func requireLog(t *testing.T, dir string, all, committed []int64, end int64) {
	t.Helper()
	got, gotEnd := consume(t, dir, kgo.ReadUncommitted())
	require.Equal(t, all, got, "read_uncommitted")
	require.Equal(t, end, gotEnd)
	got, _ = consume(t, dir, kgo.ReadCommitted())
	require.Equal(t, committed, got, "read_committed")
	require.FileExists(t, filepath.Join(dir, "orders-0", segmentName(end, ".log")))
}
