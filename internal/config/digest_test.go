package config

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

func TestRulesDigestIgnoresSpellingAndOtherSettings(t *testing.T) {
	const rules = "\ntopics: [{match: 'a[!b]', local_retention: 1h}]"
	want := load(t, "retention: 7d"+rules).RulesDigest()
	require.Equal(t, "1c3867a50f5c", want, "agents of other releases compare it")
	for _, same := range []*Settings{
		load(t, "# a week\nretention: 168h\ntopics:\n  - local_retention: 3600s\n    upload: true\n    match: a[^b]"),
		load(t, "retention: 7d\ncompression: off\nencrypt_to: off\nidentity_file: "+keystest.New(t).File+rules),
		load(t, "retention: 7d\nmerge: true"+rules),
		load(t, "retention: 1d"+rules, "--retention=7d"),
		load(t, "retention: 7d\non_topic_delete: DELETE\nmax_upload_interval: 1h"+rules),
		load(t, "retention: 7d\nlog_dir: /data\nupload_rate: 1MiB/s\nhttp: '127.0.0.1:1'\nmax_held_bytes: 1GiB"+rules),
	} {
		require.Equal(t, want, same.RulesDigest())
	}
}

func TestRulesDigestTellsEveryRuleApart(t *testing.T) {
	const top = "retention: 7d\n"
	key, otherKey := keystest.New(t).Public, keystest.New(t).Public
	seen := map[string]string{}
	for _, file := range []string{
		top, "retention: 8d", "retention: forever", "retention: topic\non_topic_delete: keep",
		top + "retention_bytes: 1GiB", top + "max_upload_interval: 2h", top + "on_topic_delete: keep", top + "delete_grace: 1d",
		top + "local_retention: 1h", top + "local_retention_bytes: 1GiB",
		top + "topics: [{match: a}]", top + "topics: [{match: b}]", top + "topics: [{match: a, upload: false}]",
		top + "topics: [{match: a, retention: 7d}]",
		top + "compression: zstd", top + "encrypt_to: " + key, top + "encrypt_to: " + otherKey,
		top + "topics: [{match: a, compression: zstd}]", top + "topics: [{match: a, encrypt_to: " + key + "}]",
		top + "merge: off", top + "topics: [{match: a, merge: off}]",
		top + "local_retention: 1h\ntopics: [{match: a}]", top + "local_retention: 1h\ntopics: [{match: a, read: true}]",
		top + "topics: [{match: a, upload: false}, {match: '*'}]", top + "topics: [{match: '*'}, {match: a, upload: false}]",
	} {
		digest := load(t, file).RulesDigest()
		require.Empty(t, seen[digest], "the same as %q", file)
		seen[digest] = file
	}
}
