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
	runJob := func() (printed string, failed int) {
		for index := range all.find(t, "CronJob", "").Spec.Job.Spec.Completions {
			cmd := p.command(bucket.Env)
			for i, arg := range cmd.Args { // as the kubelet does with the variable that the Job's controller adds
				cmd.Args[i] = strings.ReplaceAll(arg, "$(JOB_COMPLETION_INDEX)", strconv.Itoa(index))
			}
			text, err := cmd.CombinedOutput()
			printed += string(text)
			if err != nil {
				failed++
			}
		}
		return printed, failed
	}
	printed, failed := runJob()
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
	printed, failed = runJob()
	require.Positive(t, failed)
	for _, key := range damaged {
		require.Equal(t, 1, strings.Count(printed, key+" is damaged"), printed)
	}
}
