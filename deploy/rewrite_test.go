package deploy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheArgumentsOfARepackAndAnErasure(t *testing.T) {
	const shard = "--shard=$(JOB_COMPLETION_INDEX)/4"
	for source, want := range map[string][]string{
		"repack": {"repack", "--yes", shard},
		"erase":  {"erase", "--topic=profiles", "--keys-file=/secrets/sediment-erase-keys/keys", shard},

		"repack: {enabled: true, args: [--topic, 'a*']}":                        {"repack", "--topic", "a*"},
		"repack: {enabled: true, yes: false}":                                   {"repack"},
		"repack: {enabled: true, yes: yes}":                                     {"repack", "--yes"},
		"erase: {enabled: true, topic: a, 'yes': false, args: [--header=b=c]}":  {"erase", "--topic=a", "--header=b=c"},
		"erase: {enabled: true, topic: a, 'yes': true, args: [--deleted-keys]}": {"erase", "--topic=a", "--yes", "--deleted-keys"},
	} {
		all := render(t, minimalValues, source)
		assert.Equal(t, want, all.pod(t, "CronJob").Containers[0].Args, source)
		assert.Equal(t, "Indexed", all.find(t, "CronJob", "").Spec.Job.Spec.CompletionMode, source)
	}
}

func TestNothingButAScheduledRepackStartsByItself(t *testing.T) {
	all := render(t, minimalValues, "repack", "erase", "erase: {yes: true}")
	require.False(t, slices.ContainsFunc(all, func(o object) bool { return o.Kind == "Job" }))
	require.True(t, all.find(t, "CronJob", "sediment-erase").Spec.Suspend)
	require.False(t, all.find(t, "CronJob", "sediment-repack").Spec.Suspend)
	require.Equal(t, "0 4 * * *", all.find(t, "CronJob", "sediment-repack").Spec.Schedule)
	require.True(t, render(t, minimalValues, "repack", "repack: {schedule: ''}").find(t, "CronJob", "").Spec.Suspend)
}

func TestWrongValuesOfARepackOrAnErasureAreRefused(t *testing.T) {
	for wrong, want := range map[string]string{
		"erase: {topic: ''}":                    "needs erase.topic",
		"erase: {keysSecret: ''}":               "needs erase.keysSecret",
		"erase: {args: [--key, a]}":             "put the keys in a Secret",
		"erase: {args: [--key=a]}":              "put the keys in a Secret",
		"erase: {keys: [a]}":                    "keys",
		"erase: {schedule: '0 4 * * *'}":        "schedule",
		"erase: {yes: 'false'}":                 "boolean",
		"erase: {args: [--yes]}":                "set erase.yes=true",
		"repack: {args: [--yes=true]}":          "set repack.yes=true",
		"repack: {yes: false}":                  "both true and false",
		"agent: {fileSecrets: [sediment-keys]}": "the agents would get the Secret sediment-keys",
	} {
		printed, err := template(t, minimalValues, "repack", "erase", wrong).CombinedOutput()
		require.Error(t, err, wrong)
		assert.Contains(t, string(printed), want)
	}
}
