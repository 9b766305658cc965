package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLocalRetentionOfEachTopic(t *testing.T) {
	s := load(t, `
retention: 90d
local_retention: 6h
local_retention_bytes: 1GiB
topics:
  - {match: scratch, upload: false}
  - {match: kept, local_retention: OFF}
  - {match: backup, retention: topic, local_retention: false}
  - {match: sized, local_retention: off, local_retention_bytes: 2GiB}
  - {match: unsized, local_retention_bytes: unlimited}
  - {match: short*, local_retention: 30m}
  - {match: unread, read: false}
  - {match: unread-anyway, read: false, local_retention: 1h}
  - {match: read-changelog, read: true}
  - {match: plain-changelog, retention: 30d}
`)
	for name, want := range map[string]LocalRetention{
		"orders":             {6 * time.Hour, 1 << 30, false},
		"scratch":            {},
		"kept":               {},
		"backup":             {},
		"sized":              {0, 2 << 30, true},
		"unsized":            {6 * time.Hour, 0, false},
		"short":              {30 * time.Minute, 1 << 30, true},
		"short-changelog":    {30 * time.Minute, 1 << 30, true},
		"unread":             {},
		"unread-anyway":      {time.Hour, 1 << 30, true},
		"read-changelog":     {6 * time.Hour, 1 << 30, true},
		"plain-changelog":    {},
		"app-repartition":    {},
		"__consumer_offsets": {},
	} {
		require.Equal(t, want, s.Topic(name).Local, name)
	}
	require.Zero(t, load(t, "retention: 90d\ntopics: [{match: a, read: true}]").Topic("a").Local)
}

func TestALocalRetentionThatTheArchiveDoesNotOutlastIsRefused(t *testing.T) {
	for file, want := range map[string]string{
		"retention: topic\nlocal_retention: 1h":                           `s.yaml:2: local_retention: the retention is topic \(.*s.yaml:1`,
		"retention: topic\nlocal_retention_bytes: 1GB":                    "s.yaml:2: local_retention_bytes: the retention is topic",
		"retention: 1d\nlocal_retention: 24h":                             "s.yaml:2: local_retention: it must be shorter",
		"retention: 1d\nretention_bytes: 1GB\nlocal_retention_bytes: 1GB": "s.yaml:3: local_retention_bytes: it must be smaller",
		"retention: topic\ntopics:\n- {match: a, local_retention: 1h}":    "s.yaml:3: local_retention: the retention is topic",
		"local_retention: 1h\ntopics:\n- {match: a, retention: topic}":    `local_retention: off in the rule for "a"`,
		"local_retention: 2h\ntopics:\n- {match: a, retention: 1h}":       `s.yaml:1: local_retention: it must be shorter .*s.yaml:3`,
		"topics:\n- {match: a, upload: false, local_retention: 1h}":       "s.yaml:2: local_retention: the rule has upload: false",
		"local_retention: 0":       "longer than zero",
		"local_retention: -2":      "not a duration",
		"local_retention: 3600000": "not a duration",
		"local_retention_bytes: 0": "not a limit",
	} {
		_, err := tryLoad(t, file)
		require.Error(t, err, file)
		require.Regexp(t, want, err.Error())
	}
	load(t, "retention: 1d\nretention_bytes: 2GB\nlocal_retention: 23h\nlocal_retention_bytes: 1GB")
	load(t, "retention: forever\nlocal_retention: 900d\ntopics: [{match: a, upload: false, retention: topic}]")
}
