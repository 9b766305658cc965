package deploy

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestTheCronJobIsOffByDefault(t *testing.T) {
	require.NotContains(t, output(t, template(t, minimalValues)), "verify")
}

func TestTheCronJobsArguments(t *testing.T) {
	require.Equal(t, []string{"verify", "--deep", "--topic", "a*"},
		render(t, minimalValues, "verify: {enabled: true, args: [--topic, 'a*']}").pod(t, "CronJob").Containers[0].Args)

	all := render(t, minimalValues, "verify")
	require.Equal(t, []string{"verify", "--deep", "--sample=5%", "--sample-period=1d", "--shard=$(JOB_COMPLETION_INDEX)/4"},
		all.pod(t, "CronJob").Containers[0].Args)
	job := all.find(t, "CronJob", "").Spec.Job.Spec
	require.Equal(t, "Indexed", job.CompletionMode)
	require.Equal(t, 4, job.Completions)
	require.Equal(t, new(0), job.RetriesPerIndex)
}

func TestTheCronJobGetsNothingOfTheAgents(t *testing.T) {
	all := render(t, "strimzi-local-path", "verify", "verify: {config: {store: s3://copy/kafka}}")
	require.YAMLEq(t, "store: s3://copy/kafka", all.find(t, "ConfigMap", "sediment-verify").Data["sediment.yaml"])
	pod := all.pod(t, "CronJob")
	require.Len(t, pod.Volumes, 1, "only its settings")
	require.Empty(t, pod.Containers[0].EnvFrom)
}

func TestTheCronJobsValuesDoNotRunABackfillAgain(t *testing.T) {
	require.Equal(t, render(t, minimalValues, "backfill").find(t, "Job", "").Metadata.Name,
		render(t, minimalValues, "backfill", "verify", "repack", "erase", "copy").find(t, "Job", "").Metadata.Name)
}

func TestTheCronJobsAlertsParse(t *testing.T) {
	rules := regexp.MustCompile("(?s)```yaml\n(groups:.*?)```").FindStringSubmatch(read(t, "../docs/kubernetes.md"))
	require.NotNil(t, rules)
	promtool := testenv.Installed(t, "promtool")
	require.Contains(t, output(t, exec.Command(promtool, "check", "rules", write(t, t.TempDir()+"/rules.yaml", rules[1]))), "2 rules")
}
