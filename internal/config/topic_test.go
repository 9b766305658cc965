package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const ruleFile = `
retention: 90d
retention_bytes: 1GiB
topics:
  - {match: "scratch.*", upload: false}
  - {match: audit, retention: forever}
  - {match: clicks.eu, retention: &week 7d, retention_bytes: 2GiB, max_upload_interval: 5m}
  - {match: "clicks.*", retention: *week, on_topic_delete: KEEP, delete_grace: 0}
  - {match: big, retention_bytes: unlimited}
  - {match: "*"}
  - {match: __transaction_state}
`

func TestTopic(t *testing.T) {
	s := load(t, ruleFile)
	week := Retention{RetainDuration, 7 * day}
	for name, change := range map[string]func(*Topic){
		"orders":              func(*Topic) {},
		"__mine":              func(*Topic) {},
		"__transaction_state": func(*Topic) {},
		"__consumer_offsets":  func(w *Topic) { w.Upload = false },
		"scratch.1":           func(w *Topic) { w.Upload = false },
		"big":                 func(w *Topic) { w.RetentionBytes = Unlimited },
		"audit": func(w *Topic) {
			w.Retention, w.RetentionFromRule, w.RetentionBytes = Retention{Kind: RetainForever}, true, Unlimited
			w.OnTopicDelete = Keep
		},
		"clicks.eu": func(w *Topic) {
			w.Retention, w.RetentionFromRule, w.RetentionBytes = week, true, 2<<30
			w.MaxUploadInterval = 5 * time.Minute
		},
		"clicks.us": func(w *Topic) {
			w.Retention, w.RetentionFromRule, w.RetentionBytes = week, true, Unlimited
			w.OnTopicDelete, w.DeleteGrace = Keep, 0
		},
	} {
		want := Topic{
			Upload: true, Retention: Retention{RetainDuration, 90 * day}, RetentionBytes: 1 << 30,
			MaxUploadInterval: time.Hour, OnTopicDelete: Delete, DeleteGrace: 7 * day,
		}
		change(&want)
		require.Equal(t, want, s.Topic(name), name)
	}
}

func TestOnTopicDeleteFollowsEachTopicsRetention(t *testing.T) {
	const file = "retention: forever\ntopics: [{match: short, retention: 1d}]"
	require.Equal(t, Keep, load(t, file).Topic("other").OnTopicDelete)
	require.Equal(t, Delete, load(t, file).Topic("short").OnTopicDelete)
	require.Equal(t, Delete, load(t, file, "--on-topic-delete=delete").Topic("other").OnTopicDelete)
	require.Equal(t, Keep, load(t, file, "--on-topic-delete=keep").Topic("short").OnTopicDelete)
}

func TestMergingIsOnUnlessTheSettingOrARuleTurnsItOff(t *testing.T) {
	s := load(t, "topics: [{match: a, merge: off}]")
	require.True(t, s.Topic("a").MergeOff)
	require.False(t, s.Topic("b").MergeOff)

	s = load(t, "topics: [{match: a, merge: on}, {match: b}]", "--merge=off")
	require.False(t, s.Topic("a").MergeOff)
	require.True(t, s.Topic("b").MergeOff)
}
