package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestTheCopysPodsFillASecondStore(t *testing.T) {
	t.Parallel()
	testenv.NeedsRoot(t)
	first, logDir := testenv.MinIO(t), testenv.RecordedLogDir(t)
	sediment := func(store testenv.Bucket, args ...string) *exec.Cmd {
		return exec.Command(testenv.StaticProgram(t), append(args, "--store", store.URL)...)
	}
	output(t, sediment(first, "backfill", "--log-dir", logDir, "--topic", "orders"))

	// The pod's variables are no keys for the second store, so only the mounted file can open it.
	second := testenv.Azurite(t)
	env := slices.DeleteFunc(slices.Clone(first.Env), func(pair string) bool { return strings.HasPrefix(pair, "AZURE_STORAGE_") })
	http := testenv.FreeAddress(t)
	podOf := func(kind string, sources ...string) (*pod, objects) {
		all := render(t, append([]string{minimalValues}, append(sources,
			fmt.Sprintf("config: {store: %q, http: %q}", first.URL, http),
			fmt.Sprintf("copy: {to: %q}", second.URL+"&credentials_file=/secrets/sediment-copy/credentials"))...)...)
		p := newPod(t, all, kind)
		write(t, p.mounted(t, "/secrets/sediment-copy/credentials"), fmt.Sprintf("AccountName=%s;AccountKey=%s",
			os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_KEY")))
		return p, all
	}

	job, all := podOf("CronJob", "copy", "copy: {shards: 2}")
	printed, failed := job.runShards(t, all, env)
	require.Zero(t, failed, printed)
	require.Equal(t, output(t, sediment(first, "ls", "--json")), output(t, sediment(second, "ls", "--json")))

	follower, _ := podOf("Deployment", "copy-follow", "copy: {interval: 1s}")
	background(t, follower.command(env))
	follower.awaitProbes(t, http)
	awaitPage(t, http, "/metrics", "\nsediment_copy_")
	output(t, sediment(first, "backfill", "--log-dir", logDir))
	want := output(t, sediment(first, "ls", "--json"))
	eventually(t, func(c *assert.CollectT) {
		listed, _ := sediment(second, "ls", "--json").Output()
		assert.Equal(c, want, string(listed))
	})
	output(t, sediment(second, "verify", "--deep"))
}
