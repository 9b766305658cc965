package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// line is one of "ls --json", about a partition or an entry.
type line struct {
	Cluster   string          `json:"cluster"`
	Topic     string          `json:"topic"`
	TopicID   string          `json:"topic_id"`
	Partition int32           `json:"partition"`
	Start     int64           `json:"start_offset"`
	End       int64           `json:"end_offset"`
	Bytes     int64           `json:"bytes"`
	Records   int64           `json:"records"`
	Entries   int64           `json:"entries"`
	Gaps      [][2]int64      `json:"gaps"`
	Diverged  json.RawMessage `json:"diverged"`
	Kind      string          `json:"kind"`
	Key       string          `json:"key"`
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(text, &value), "%s", text)
	return value
}

// ls returns nothing while there is no archive.
func (r *rig) ls(flags ...string) (lines []line) {
	r.t.Helper()
	listing := r.read(append([]string{"ls", "--json"}, flags...)...)
	if listing.status == 1 && strings.Contains(listing.stderr, "no archive") {
		return nil
	}
	for text := range strings.Lines(listing.ok(r.t)) {
		lines = append(lines, decode[line](r.t, []byte(text)))
	}
	return lines
}

func (p *partition) ls(flags ...string) []line {
	p.t.Helper()
	return slices.DeleteFunc(p.rig.ls(append(flags, "--topic", p.topic)...), func(l line) bool {
		return l.Partition != p.index || p.id != "" && l.TopicID != p.id
	})
}

// archived returns the partition's line of ls.
func (p *partition) archived() line {
	p.t.Helper()
	lines := p.ls()
	require.Len(p.t, lines, 1)
	return lines[0]
}

func (p *partition) entries() []line { return p.ls("--entries") }

// waitArchived waits until the archive reaches an offset. With 0 it waits until
// an agent has taken the partition on.
func (p *partition) waitArchived(end int64) {
	p.t.Helper()
	waitFor(p.t, fmt.Sprint(p, " is archived up to ", end), func() bool {
		lines := p.ls()
		return len(lines) > 0 && lines[0].End >= end
	})
}

// requireCopy requires that the archive holds the offsets from 0 to end and no
// others, as the bytes that the broker wrote, and that it passes verify --deep.
func (p *partition) requireCopy(end int64) {
	p.t.Helper()
	var stored []byte
	var next int64
	source := p.rig.bucket.Open(p.t)
	for _, entry := range p.entries() {
		require.Equal(p.t, "data", entry.Kind, "%s at offset %d", p, entry.Start)
		require.Equal(p.t, next, entry.Start)
		data, _, err := source.Get(p.t.Context(), entry.Key)
		require.NoError(p.t, err)
		stored, next = append(stored, data...), entry.End
	}
	require.Equal(p.t, end, next, "the end of %s", p)
	written := p.written(end)
	require.True(p.t, bytes.Equal(written, stored), "the broker wrote %d bytes of %s, and the archive has %d others", len(written), p, len(stored))
	p.rig.read("verify", "--deep", "--topic", p.topic).ok(p.t)
}

func (r *rig) object(key string) []byte {
	r.t.Helper()
	data, _, err := r.bucket.Open(r.t).Get(r.t.Context(), key)
	require.NoError(r.t, err)
	return data
}

// sibling returns the key of another object of an entry.
func (l line) sibling(suffix string) string { return strings.TrimSuffix(l.Key, l.suffix()) + suffix }

// keys lists everything in a store but the heartbeats, which a running agent writes at any time.
func keys(t *testing.T, bucket testenv.Bucket) (keys []string) {
	t.Helper()
	for object, err := range bucket.Open(t).List(t.Context(), "") {
		require.NoError(t, err)
		if isHeartbeat, _ := path.Match("_catalog/*/agents/*.json", object.Key); !isHeartbeat {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

// logUpload returns the first offset of the .log object that a request to S3 writes.
func logUpload(r testenv.Request) (first int64, ok bool) {
	digits, _, _ := strings.Cut(path.Base(r.URL.Path), ".")
	first, err := strconv.ParseInt(digits, 10, 64)
	return first, err == nil && r.Method == http.MethodPut && path.Ext(r.URL.Path) == ".log"
}

// logUploads counts the uploads that reached a proxy, by first offset.
func logUploads(proxy *testenv.Proxy) map[int64]int {
	counts := map[int64]int{}
	for _, request := range proxy.Requests() {
		if first, ok := logUpload(request); ok {
			counts[first]++
		}
	}
	return counts
}

func aboutManifest(r testenv.Request) bool { return path.Base(r.URL.Path) == "manifest.json" }

func isCommit(r testenv.Request) bool { return r.Method == http.MethodPut && aboutManifest(r) }
