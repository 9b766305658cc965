package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// restoreJobs runs the Jobs at once, each on the log directory of a running broker.
func (c twoBrokers) restoreJobs(t *testing.T) {
	bucket := testenv.MinIO(t)
	output(t, exec.Command(testenv.StaticProgram(t), "backfill", "--log-dir", c.Broker(1).LogDirs[0], "--store", bucket.URL))
	all := render(t, minimalValues, c.local(bucket, ":9308"), `restore: {enabled: true, args: [--topic, orders, --rename, orders=copy],
  brokers: [{ids: [1, 2], pod: "kafka-{id}", logDirs: ["/data/log{id}"], volumes: [{claim: "data-{id}", mountPath: /data}]}]}`)
	var jobs errgroup.Group
	for i, job := range all.jobs() {
		p := newPod(t, slices.Concat(objects{job}, all), "Job")
		shareLogDir(t, c.Broker(int32(i+1)), p.mounted(t, fmt.Sprint("/data/log", i+1)))
		jobs.Go(func() error {
			printed, err := p.command(bucket.Env).CombinedOutput()
			t.Logf("%s:\n%s", job.Metadata.Name, printed)
			return err
		})
	}
	require.NoError(t, jobs.Wait())
	ends, err := c.Admin.ListEndOffsets(t.Context(), "copy")
	require.NoError(t, err)
	for partition := range int32(2) {
		end, _ := ends.Lookup("copy", partition)
		require.EqualValues(t, recordsEach, end.Offset)
	}
}

// shareLogDir moves a running broker's log directory to path until the test ends, and leaves the broker a link.
func shareLogDir(t *testing.T, b *testenv.Broker, path string) {
	t.Helper()
	own := filepath.Clean(b.LogDirs[0])
	for _, name := range []string{".", "meta.properties"} { // as if the broker ran as the chart's user
		require.NoError(t, os.Chown(filepath.Join(own, name), 1001, 0))
	}
	require.NoError(t, os.Symlink(path, path))
	exchange := func() {
		require.NoError(t, unix.Renameat2(unix.AT_FDCWD, own, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE))
	}
	exchange()
	t.Cleanup(exchange)
}
