package testenv

import (
	_ "embed"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed tools/PinterestUploader.java
var pinterestUploader []byte

// PinterestUploader describes a run of Pinterest's segment uploader, beside a broker that has one log directory.
type PinterestUploader struct {
	Broker *Broker
	// Bucket is one of [MinIO]. Its prefix is the uploader's base prefix.
	Bucket Bucket
	// Cluster is the cluster's name in the keys.
	Cluster     string
	EntropyBits int
}

// StartPinterestUploader needs a cluster [UnderZooKeeper]. The uploader keeps a lock and
// scratch files in /tmp/tieredstorage, so only one can run on a machine at a time.
func (c *Cluster) StartPinterestUploader(tb testing.TB, u PinterestUploader) *Child {
	tb.Helper()
	require.True(tb, UnderZooKeeper(), "Pinterest's uploader needs ZooKeeper")
	jars, dir := toolDir(tb, "pinterest"), tb.TempDir()
	source := filepath.Join(dir, "PinterestUploader.java")
	require.NoError(tb, os.WriteFile(source, pinterestUploader, 0o600))
	javac := exec.CommandContext(tb.Context(), Installed(tb, "javac"), "-proc:none", "-cp", filepath.Join(jars, "*"), "-d", dir, source)
	output, err := javac.CombinedOutput()
	require.NoError(tb, err, "%s", output)

	const uploader = "com.pinterest.kafka.tieredstorage.uploader."
	require.NoError(tb, writeProperties(filepath.Join(dir, u.Cluster+".properties"), map[string]string{
		"storage.service.endpoint.provider.class":                      uploader + "PinterestUploader$Endpoints",
		"ts.segment.uploader.leadership.watcher.class":                 uploader + "leadership.ZookeeperLeadershipWatcher",
		"ts.segment.uploader.leadership.watcher.poll.interval.seconds": "1",
		"ts.segment.uploader.kafka.topics.include":                     ".*",
		"ts.segment.uploader.kafka.topics.exclude":                     "",
		"ts.segment.uploader.s3.prefix.entropy.bits":                   strconv.Itoa(u.EntropyBits),
	}))
	bucket, err := url.Parse(u.Bucket.URL)
	require.NoError(tb, err)
	var args []string
	for name, value := range map[string]string{
		"endpoint": bucket.Query().Get("endpoint"), "bucket": bucket.Host, "prefix": strings.Trim(bucket.Path, "/"),
		"user": storeUser, "password": storePassword, "cluster": u.Cluster, "zookeeper": c.nodes[len(c.nodes)-1].Address,
		"broker": strconv.Itoa(int(u.Broker.ID)), "logdir": u.Broker.LogDirs[0],
	} {
		args = append(args, "-Dtest."+name+"="+value)
	}
	classPath := dir + string(filepath.ListSeparator) + jars
	cmd := exec.Command("java", javaArgs(classPath, append(args, uploader+"PinterestUploader", dir)...)...)
	cmd.Env = append(os.Environ(), u.Bucket.Env...)
	child, err := StartChild(cmd, filepath.Join(dir, "uploader.out"))
	require.NoError(tb, err)
	tb.Cleanup(func() {
		if child.Kill(); tb.Failed() {
			tb.Log("Pinterest's uploader:\n", child.process.logTail())
		}
	})
	return child
}
