package deploy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const exampleCopy = "--to=s3://archive-copy/kafka?region=eu-central-1&credentials_file=/secrets/sediment-copy/credentials"

func TestACopyIsAnIndexedJob(t *testing.T) {
	all := render(t, minimalValues, "copy")
	require.Equal(t, []string{"copy", exampleCopy, "--expiry-delay=7d", "--shard=$(JOB_COMPLETION_INDEX)/4"},
		all.pod(t, "CronJob").Containers[0].Args)
	require.Equal(t, "Indexed", all.find(t, "CronJob", "").Spec.Job.Spec.CompletionMode)
	require.Equal(t, "sediment-copy", all.pod(t, "CronJob").Account)

	all = render(t, minimalValues, "copy: {enabled: true, to: 'gs://b', expiryDelay: 0, args: [--topic, 'a*']}")
	require.Equal(t, []string{"copy", "--to=gs://b", "--expiry-delay=0", "--topic", "a*"}, all.pod(t, "CronJob").Containers[0].Args)
	require.True(t, all.find(t, "CronJob", "").Spec.Suspend)
}

func TestACopyThatFollowsIsOnePodAndNoJob(t *testing.T) {
	all := render(t, minimalValues, "copy-follow", "copy: {interval: 5m, expiryDelay: ''}")
	require.Equal(t, []string{"copy", exampleCopy, "--follow", "--listen=:9308", "--interval=5m"},
		all.pod(t, "Deployment").Containers[0].Args)
	require.False(t, slices.ContainsFunc(all, func(o object) bool { return o.Kind == "CronJob" }))
}

func TestWrongValuesOfACopyAreRefused(t *testing.T) {
	for wrong, want := range map[string]string{
		"copy: {to: ''}":                     "needs copy.to",
		"copy: {fileSecrets: []}":            "add sediment-copy to copy.fileSecrets",
		"copy: {follow: true, shards: 1}":    "neither copy.schedule nor copy.shards",
		"copy: {follow: true, schedule: ''}": "neither copy.schedule nor copy.shards",
		"copy: {interval: 1m}":               "copy.interval needs copy.follow",
		"copy: {args: [--follow]}":           "take --follow out of copy.args",
		"copy: {expiryDelay: 7}":             "expiryDelay",
	} {
		printed, err := template(t, minimalValues, "copy", wrong).CombinedOutput()
		require.Error(t, err, wrong)
		assert.Contains(t, string(printed), want)
	}
}
