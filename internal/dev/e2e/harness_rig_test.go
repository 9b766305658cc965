package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

// rig is one test's topics, store and checkpoint. Its commands ignore the topics
// of other tests, so that all can share a cluster.
type rig struct {
	t     *testing.T
	kafka *testenv.Cluster
	// bucket is the store as the test reads it, and storeURL as commands write to it.
	bucket   testenv.Bucket
	storeURL string
	logDirs  []string
	stateDir string
	// rules are added to each topic rule of the settings file, such as "retention: 1h".
	rules []string
	// firstRule, if set, is a whole rule that goes before those.
	firstRule string

	prefix string
	opened *manifest.Archive
}

// newRig returns a rig on the shared cluster, which a test must not stop.
func newRig(t *testing.T, bucket testenv.Bucket) *rig {
	t.Helper()
	return newRigOn(t, testenv.Kafka(t), bucket)
}

func newRigOn(t *testing.T, kafka *testenv.Cluster, bucket testenv.Bucket) *rig {
	return &rig{
		t: t, kafka: kafka, bucket: bucket, storeURL: bucket.URL, logDirs: kafka.Brokers[0].LogDirs,
		stateDir: t.TempDir(), prefix: strings.ToLower(rand.Text()[:8]) + ".",
	}
}

// withStore returns a rig that archives the same topics to another store.
func (r *rig) withStore(t *testing.T, bucket testenv.Bucket) *rig {
	other := newRigOn(t, r.kafka, bucket)
	other.prefix = r.prefix
	return other
}

// proxy puts a fault proxy between the store and the commands that start from
// now on. The test's own reads go around it.
func (r *rig) proxy() *testenv.Proxy {
	proxy := testenv.NewProxy(r.t, r.bucket)
	r.storeURL = proxy.Bucket.URL
	return proxy
}

// settings writes a file that names the store and the rig's topics.
func (r *rig) settings() string {
	path := filepath.Join(r.t.TempDir(), "sediment.yaml")
	text := fmt.Sprintf("store: %q\ntopics:\n", r.storeURL)
	if r.firstRule != "" {
		text += fmt.Sprintf("  - {%s}\n", r.firstRule)
	}
	text += fmt.Sprintf("  - {%s}\n  - {match: \"*\", upload: false}\n",
		strings.Join(append([]string{fmt.Sprintf("match: %q, upload: true", r.prefix+"*")}, r.rules...), ", "))
	require.NoError(r.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// sourceFlags name the log directories and the brokers.
func (r *rig) sourceFlags() []string {
	return []string{"--log-dir", strings.Join(r.logDirs, ","), "--brokers", strings.Join(r.kafka.Bootstrap(), ",")}
}

// runCommand returns an agent that has not been told where its broker is.
func (r *rig) runCommand(flags ...string) *exec.Cmd {
	return command(r.t, slices.Concat([]string{
		"run", "--config", r.settings(), "--state-dir", r.stateDir, "--retention", "forever",
		"--http", "127.0.0.1:0", "--log-level", "debug",
		"--groups-interval", "off", // other tests' groups would show in its store
	}, flags)...)
}

// agentCommand returns a whole agent. A flag that takes one value wins over the rig's.
func (r *rig) agentCommand(flags ...string) *exec.Cmd {
	return r.runCommand(append(r.sourceFlags(), flags...)...)
}

// startBackfill does not name the brokers, which a backfill can do without.
func (r *rig) startBackfill(flags ...string) *process {
	args := []string{"backfill", "--config", r.settings(), "--log-dir", strings.Join(r.logDirs, ",")}
	return start(r.t, command(r.t, append(args, flags...)...))
}

// read runs a command that reads the archive, such as ls or verify.
func (r *rig) read(args ...string) result {
	r.t.Helper()
	return sediment(r.t, append(args, "--store", r.bucket.URL)...)
}

// sediment runs any command line to its end.
func sediment(t *testing.T, args ...string) result {
	t.Helper()
	return start(t, command(t, args...)).wait()
}
