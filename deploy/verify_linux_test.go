package deploy

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestTheCronJobsShardsFindDamage(t *testing.T) {
	t.Parallel()
	testenv.NeedsRoot(t)
	bucket := testenv.MinIO(t)
	all := render(t, minimalValues, "verify", "config: {store: "+strconv.Quote(bucket.URL)+"}", "verify: {sample: 100%}")
	output(t, exec.Command(testenv.StaticProgram(t), "backfill", "--log-dir", testenv.RecordedLogDir(t), "--store", bucket.URL))
	p := newPod(t, all, "CronJob")
	printed, failed := p.runShards(t, all, bucket.Env)
	require.Zero(t, failed, printed)

	target := bucket.Open(t)
	var damaged []string
	for object, err := range target.List(t.Context(), "") {
		require.NoError(t, err)
		if strings.HasSuffix(object.Key, ".log") {
			zeros := strings.NewReader(strings.Repeat("\x00", int(object.Size)))
			require.NoError(t, target.Put(t.Context(), object.Key, zeros, object.Size))
			damaged = append(damaged, object.Key)
		}
	}
	printed, failed = p.runShards(t, all, bucket.Env)
	require.Positive(t, failed)
	for _, key := range damaged {
		require.Equal(t, 1, strings.Count(printed, key+" is damaged"), printed)
	}
}
