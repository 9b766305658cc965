package watcher_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/watcher"
)

func TestARealBrokersDirectory(t *testing.T) {
	t.Parallel()
	d, err := watcher.OpenDir(testenv.RecordedLogDir(t))
	require.NoError(t, err)
	require.Len(t, d.ClusterID, 22)
	require.EqualValues(t, 1, d.NodeID)
	marks, err := d.HighWatermarks()
	require.NoError(t, err)
	require.Equal(t, map[watcher.Name]int64{{"orders", 0}: 600, {"orders", 1}: 600, {"payments", 0}: 417, {"profiles", 0}: 450}, marks.Offsets)
	cleaned, err := d.Cleaned()
	require.NoError(t, err)
	require.Equal(t, map[watcher.Name]int64{{"profiles", 0}: 440}, cleaned.Offsets)

	partitions, err := d.Partitions()
	require.NoError(t, err)
	require.Len(t, partitions, 4)
	id, _, err := partitions[2].TopicID()
	require.NoError(t, err)
	f := fixture{Partition: &st.Partition{Path: partitions[2].Path}, t: t, log: watcher.NewHolder(0).Log(id)}
	defer f.log.Close()
	f.refresh(0, "0-112 112-223 223-335 335-")
}

func TestWhichNamesArePartitions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{
		"a-0", "a-1-2", "a.b_c-delete-10", "__consumer_offsets-49",
		"a-0.0123abcd-delete", "a-0.0123abcd-future", "a-0.0123abcd-stray", "__cluster_metadata-0",
		"remote-log-index-cache", "lost+found", "a", "a-", "-1", "a-01", "a-+1", "a b-0", "a-2147483648",
	} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o750))
	}
	write(t, filepath.Join(dir, "file-3"), nil)
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(dir, "linked-4")))
	partitions, err := watcher.Dir{Path: dir}.Partitions()
	require.NoError(t, err)
	var names []watcher.Name
	for _, p := range partitions {
		names = append(names, p.Name)
	}
	require.Equal(t, []watcher.Name{{"__consumer_offsets", 49}, {"a", 0}, {"a-1", 2}, {"a.b_c-delete", 10}, {"linked", 4}}, names)
}

func TestMetaProperties(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]watcher.Dir{
		"#\n#Thu Jan 01 00:00:00 UTC 2026\nnode.id=3\ndirectory.id=d\nversion=1\ncluster.id=c-_1\n": {ClusterID: "c-_1", NodeID: 3},
		"version=0\nbroker.id=1001\ncluster.id=c\n":                                                 {ClusterID: "c", NodeID: 1001},
		"version=0\nbroker.id=0":              {NodeID: 0},
		"\ufeffnode.id=2\r\ncluster.id=c\r\n": {ClusterID: "c", NodeID: 2},
		"cluster.id = ${HOME}\\=\\= \n":       {ClusterID: "${HOME}==", NodeID: watcher.NoNode},
		"":                                    {NodeID: watcher.NoNode},
	} {
		want.Path = t.TempDir()
		write(t, filepath.Join(want.Path, "meta.properties"), []byte(text))
		got, err := watcher.OpenDir(want.Path + "/")
		require.NoError(t, err, text)
		require.Equal(t, want, got)
	}
	for _, text := range []string{"node.id=one", "node.id=4294967297", `cluster.id=\u12`} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "meta.properties"), []byte(text))
		_, err := watcher.OpenDir(dir)
		require.ErrorContains(t, err, dir+": meta.properties", text)
	}
}

func TestADirectoryWithoutMetaProperties(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, os.Remove(filepath.Join(f.dir.Path, "meta.properties")))
	_, err := watcher.OpenDir(f.dir.Path)
	require.ErrorContains(t, err, "not a Kafka log directory")

	f.roll(0)
	d, err := watcher.OpenDir(f.dir.Path)
	require.NoError(t, err)
	require.Equal(t, watcher.Dir{Path: f.dir.Path, NodeID: watcher.NoNode}, d)
	_, err = watcher.OpenDir(f.Path)
	require.ErrorContains(t, err, "one partition's directory")
	_, err = watcher.OpenDir(f.Path + "0")
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = watcher.OpenDir(f.File(0))
	require.ErrorContains(t, err, "not a directory")
}

func TestTopicID(t *testing.T) {
	t.Parallel()
	p := watcher.Partition{Path: t.TempDir()}
	id, _, err := p.TopicID()
	require.NoError(t, err)
	require.Empty(t, id)

	path, then := filepath.Join(p.Path, "partition.metadata"), time.Unix(1e9, 0)
	for text, want := range map[string]string{"": "", "version: 0\ntopic_id: a-_": "a-_", "\ufefftopic_id: a\r\nversion: 0\r\n": "a"} {
		write(t, path, []byte(text))
		require.NoError(t, os.Chtimes(path, then, then))
		id, written, err := p.TopicID()
		require.NoError(t, err)
		require.Equal(t, want, id)
		require.True(t, written.Equal(then))
	}
	// A damaged file must not pass for a log from before topic ids.
	for _, text := range []string{"version: 0\n", "version: 0\ntopic_id: ", "\x00\x00\x00"} {
		write(t, path, []byte(text))
		_, _, err := p.TopicID()
		require.ErrorContains(t, err, path+" has no topic_id", "%q", text)
	}
}
