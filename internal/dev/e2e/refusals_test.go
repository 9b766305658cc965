package e2e

import (
	"encoding/base64"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// writers returns both commands that write, since they should refuse the same things.
func (r *rig) writers(flags ...string) []*exec.Cmd {
	backfill := slices.Concat([]string{"backfill", "--config", r.settings()}, r.sourceFlags(), flags)
	return []*exec.Cmd{r.agentCommand(flags...), command(r.t, backfill...)}
}

// requireRefused requires that each command fails so, and that the store stays as it was.
func (r *rig) requireRefused(commands []*exec.Cmd, status int, parts ...string) (printed string) {
	r.t.Helper()
	before := keys(r.t, r.bucket)
	for _, cmd := range commands {
		ended := start(r.t, cmd).wait()
		ended.failed(r.t, status, parts...)
		printed += ended.stdout + ended.stderr
	}
	require.Equal(r.t, before, keys(r.t, r.bucket))
	return printed
}

func TestWrongLogDirectory(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(150)
	missing := filepath.Join(t.TempDir(), "missing")
	r.requireRefused(r.writers("--log-dir", missing), 1, missing, "no such file or directory")

	r.logDirs = []string{t.TempDir()}
	r.requireRefused(r.writers(), 1, r.logDirs[0], "not a Kafka log directory")

	r.logDirs = []string{p.dir()}
	r.requireRefused(r.writers(), 1, p.dir(), "one partition's directory")
}

func TestWrongStoreURL(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	const secret = "hunter2-in-the-url"
	for wrong, cause := range map[string]string{
		strings.Replace(r.bucket.URL, "s3://", "s4://", 1):                 "must start with s3://",
		strings.Replace(r.bucket.URL, "s3://", "s3:/", 1):                  "write s3://bucket/prefix",
		strings.Replace(r.bucket.URL, "s3://", "s3://user:"+secret+"@", 1): "credentials belong in the environment",
		strings.Replace(r.bucket.URL, "?", "?secret_key="+secret+"&", 1):   `unknown parameter "secret_key"`,
		strings.Replace(r.bucket.URL, "endpoint=http://", "endpoint=", 1):  "the endpoint must be like",
	} {
		commands := append(r.writers("--store", wrong), command(t, "ls", "--store", wrong))
		require.NotContains(t, r.requireRefused(commands, 2, "invalid store URL", cause), secret)
	}
}

func TestWrongEndpoint(t *testing.T) {
	t.Parallel()
	for name, bucket := range remoteStores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, bucket(t))
			proxy := r.proxy()
			proxy.Inject(testenv.Rule{Fault: testenv.Outage})
			writers := r.writers()
			r.requireRefused(writers[1:], 1, "connection to 127.0.0.1:", "check the endpoint")
			// An agent cannot tell this from an outage, through which it must hold segments.
			waiting := &agent{process: start(t, writers[0])}
			waiting.waitLog("check the endpoint")
			waiting.stop()

			proxy.Heal()
			proxy.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusNotFound, "<html>some web server</html>")})
			r.requireRefused(r.writers(), 1, "404", "the endpoint")
		})
	}
}

// The emulator of Google Cloud Storage takes no credentials, so none are wrong.
func TestWrongCredential(t *testing.T) {
	t.Parallel()
	secret := base64.StdEncoding.EncodeToString([]byte("the wrong secret key"))
	for name, variable := range map[string]string{"s3": "AWS_SECRET_ACCESS_KEY", "azure": "AZURE_STORAGE_KEY"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, remoteStores[name](t))
			commands := append(r.writers("--log-level", "trace"), command(t, "ls", "--store", r.storeURL))
			for _, cmd := range commands {
				cmd.Env = append(cmd.Env, variable+"="+secret)
			}
			require.NotContains(t, r.requireRefused(commands, 1, "access denied", variable), secret)
		})
	}
}

func TestAnotherClustersArchive(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	r.newPartition("orders", nil).produce(150)
	sediment(t, "backfill", "--log-dir", testenv.RecordedLogDir(t), "--store", r.storeURL, "--cluster", "prod").ok(t)
	before := r.ls()

	r.requireRefused(r.writers("--cluster", "prod"), 1, `"prod"`, r.kafka.ID, "choose another --cluster")
	require.Equal(t, before, r.ls())
}

func TestAnotherClustersBrokers(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	r.logDirs = []string{testenv.RecordedLogDir(t)}
	r.requireRefused(r.writers(), 1, "another cluster", r.kafka.ID, "--brokers")
}

func TestRetentionMustBeChosen(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	run := slices.Concat([]string{"run", "--config", r.settings(), "--state-dir", r.stateDir, "--http", "off"}, r.sourceFlags())
	r.requireRefused([]*exec.Cmd{command(t, run...)}, 2, "--retention")
	r.requireRefused([]*exec.Cmd{r.agentCommand("--retention", "6m")}, 2, "--retention", "months")
}
