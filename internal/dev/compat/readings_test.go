package compat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/state"
	"github.com/sediment-kafka/sediment/store/file"
)

// readings returns all that can be read of an installation without its broker, as lines of JSON under the name of a file.
func (s *installation) readings() map[string]string {
	s.t.Helper()
	readings := s.records()
	readings["ls.jsonl"] = s.run("ls", "--json")
	readings["ls-entries.jsonl"] = s.run("ls", "--entries", "--json")
	readings["verify.jsonl"] = s.run("verify", "--deep", "--json")
	readings["saved-offsets.jsonl"] = s.savedOffsets()
	readings["served-offsets.jsonl"] = s.servedOffsets()
	readings["checkpoint.jsonl"] = s.checkpoint()
	return readings
}

const recordsPrefix = "records-"

// records reads every partition. A second way of reading one is left out if it gives the same as the first.
func (s *installation) records() map[string]string {
	s.t.Helper()
	readings := map[string]string{}
	for _, p := range s.list() {
		name := fmt.Sprintf("%s%s-%d", recordsPrefix, p.Topic, p.Partition)
		consume := []string{
			"consume", "--topic", p.Topic, "--partition", strconv.Itoa(int(p.Partition)),
			"--format", "json", "--on-gap", "skip",
		}
		all := s.run(append(consume, "--isolation", "read-uncommitted")...)
		readings[name+".jsonl"] = all
		if committed := s.run(consume...); committed != all {
			readings[name+"-committed.jsonl"] = committed
		}
		if len(p.Diverged) > 0 {
			readings[name+"-diverged.jsonl"] = s.run(append(consume, "--diverged")...)
		}
	}
	return readings
}

func (s *installation) openArchive() *manifest.Archive {
	s.t.Helper()
	store, err := file.Open(file.Config{Path: s.path(storeDir)})
	require.NoError(s.t, err)
	archive, err := manifest.Open(s.t.Context(), store, "")
	require.NoError(s.t, err)
	return archive
}

type groupOffset struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  string `json:"metadata"`
}

// savedOffsets returns the offsets of the cluster's groups, which a restore would commit.
func (s *installation) savedOffsets() string {
	s.t.Helper()
	positions, err := groups.Load(s.t.Context(), s.openArchive())
	require.NoError(s.t, err)
	var offsets []groupOffset
	for _, p := range positions {
		for _, o := range p.Offsets {
			offsets = append(offsets, groupOffset{p.Group, p.Topic, o.Partition, o.Offset, o.Metadata})
		}
	}
	return sortedLines(s, offsets)
}

// servedOffsets returns what a Kafka client is told of the groups in groups.db.
func (s *installation) servedOffsets() string {
	s.t.Helper()
	server, admin := s.startServer()
	defer server.stop()
	listed, err := admin.ListGroups(s.t.Context())
	require.NoError(s.t, err)
	var offsets []groupOffset
	for _, group := range listed.Groups() {
		fetched, err := admin.FetchOffsets(s.t.Context(), group)
		require.NoError(s.t, err)
		require.NoError(s.t, fetched.Error())
		for _, o := range fetched.Sorted() {
			offsets = append(offsets, groupOffset{group, o.Topic, o.Partition, o.At, o.Metadata})
		}
	}
	return sortedLines(s, offsets)
}

func (s *installation) checkpoint() string {
	s.t.Helper()
	checkpoint, err := state.Open(s.path(stateDir), s.openArchive().ID())
	require.NoError(s.t, err)
	defer checkpoint.Close()
	require.NoError(s.t, checkpoint.Discarded)
	type line struct {
		Partition string         `json:"partition"`
		TopicID   string         `json:"topic_id"`
		Progress  state.Progress `json:"progress"`
	}
	var lines []line
	for p, progress := range checkpoint.Saved {
		lines = append(lines, line{p.String(), p.TopicID, progress})
	}
	return sortedLines(s, lines)
}

func sortedLines[T any](s *installation, values []T) string {
	var lines []string
	for _, value := range values {
		line, err := json.Marshal(value)
		require.NoError(s.t, err)
		lines = append(lines, string(line)+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
