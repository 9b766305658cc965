package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// renumbered returns records as a restore by producing numbers them.
func renumbered(records []seenRecord) (renumbered []seenRecord) {
	for i, r := range records {
		renumbered = append(renumbered, seenRecord{int64(i), r.content})
	}
	return renumbered
}

// interrupt kills a slow restore once a partition has some records, and returns how many.
func (r *recovery) interrupt(t *testing.T, args []string, p topicPartition) int64 {
	slow := start(t, command(t, slices.Concat(args, []string{"--read-rate", "8KiB/s"})...))
	waitFor(t, "the restore is under way", func() bool {
		require.True(t, slow.running(), slow.stderr.String())
		ends, _ := kadm.NewClient(r.kafka.NewClient(t)).ListEndOffsets(t.Context(), p.topic) // it may not exist yet
		return ends[p.topic][p.index].Offset > 0
	})
	slow.kill()
	return endOffsets(t, r.kafka, []topicPartition{p})[p]
}

func (r *recovery) byProducing(t *testing.T) {
	args := r.toBrokers("--topic", "*", "--groups")
	var copies []topicPartition
	for _, p := range lostPartitions {
		copies = append(copies, topicPartition{"copy." + p.topic, p.index})
		if p.index == 0 {
			args = append(args, "--rename", p.topic+"=copy."+p.topic)
		}
	}
	require.Contains(t, sediment(t, append(args, "--dry-run")...).ok(t), "Would restore 6 partitions")
	require.Contains(t, r.command(t, "gc", "--dry-run").ok(t), "plain-0", "a dry run holds nothing")

	end := r.interrupt(t, args, copies[0])
	require.NotContains(t, r.command(t, "gc").stdout, "plain-0")
	require.Less(t, end, r.ends[lostPartitions[0]], "the kill came too late to show anything")
	// Two at once stand for a killed run whose last request is still on its way. One has lost the map.
	other := start(t, command(t, append(slices.Clone(args), "--map-dir", t.TempDir())...))
	sediment(t, args...).ok(t)
	other.wait().ok(t)
	require.Contains(t, sediment(t, args...).ok(t), "An earlier run has restored 6 partitions")

	r.awaitRetention(t)
	read := readPartitions(t, r.kafka, copies, kgo.ReadUncommitted())
	for i, p := range lostPartitions {
		require.Equal(t, renumbered(r.committed[p]), read[copies[i]], p)
		r.requireMap(t, copies[i], r.committed[p])
	}
	r.requireResumed(t, "copy.")

	var further kadm.Offsets
	further.AddOffset("copy.plain", 0, 500, -1)
	require.NoError(t, r.kafka.Admin.CommitAllOffsets(t.Context(), restoredGroup, further))
	sediment(t, args...).ok(t)
	require.EqualValues(t, 500, committedOffset(t, r.kafka, restoredGroup, copies[0]), "a group is never moved back")
}

func (r *recovery) requireMap(t *testing.T, p topicPartition, source []seenRecord) {
	rows := strings.Fields(string(readFile(t, glob(t, r.mapDir, fmt.Sprintf("%s/*/%d.csv", p.topic, p.index))[0])))
	require.Equal(t, "old_offset,new_offset,records", rows[0])
	var mapped int64
	for _, row := range rows[1:] {
		var old, now, records int64
		_, err := fmt.Sscanf(row, "%d,%d,%d", &old, &now, &records)
		require.NoError(t, err)
		for i := range records {
			require.Equal(t, source[now+i].offset, old+i)
		}
		mapped += records
	}
	require.EqualValues(t, len(source), mapped)
}

// window is the flags that select offsets [205, 255) of plain-0.
func (r *recovery) window() []string {
	return []string{"--topic", "plain", "--from-time", r.cut.Add(-100 * time.Second).Format(time.RFC3339), "--until-time", fmt.Sprint(r.cut.UnixMilli())}
}

func (r *recovery) toAPointInTime(t *testing.T) {
	args := r.toBrokers(append(r.window(), "--rename", "plain=window", "--groups")...)
	sediment(t, append(args, "--check")...).failed(t, 1, "window was not restored by files")
	skipped := fmt.Sprintf("%d in partition 0", 205-r.group[lostPartitions[0]])
	require.Regexp(t, "skips .*"+skipped, sediment(t, append(args, "--dry-run")...).ok(t))
	require.Regexp(t, "skips .*"+skipped, sediment(t, args...).ok(t))
	p := topicPartition{"window", 0}
	require.Equal(t, renumbered(r.all[lostPartitions[0]][205:255]), readPartitions(t, r.kafka, []topicPartition{p}, kgo.ReadCommitted())[p])
	require.Zero(t, committedOffset(t, r.kafka, restoredGroup, p))
	require.EqualValues(t, 5, committedOffset(t, r.kafka, restoredGroup, topicPartition{"window", 1}))
}

func (r *recovery) refusals(t *testing.T) {
	into := func(name string) []string { return r.toBrokers("--topic", "plain", "--rename", "plain="+name) }
	keep := configs{"retention.ms": "-1", "max.message.bytes": "2000"}
	create := func(name string, partitions int32, c configs) []string {
		require.NoError(t, r.kafka.CreateTopic(t.Context(), name, partitions, c))
		return into(name)
	}
	sediment(t, create("expiring", 3, nil)...).failed(t, 1, "would expire old records")
	sediment(t, create("narrow", 2, keep)...).failed(t, 1, "has 2 partitions on the target, and needs 3")
	sediment(t, create("restamping", 3, configs{"retention.ms": "-1", "message.timestamp.type": "LogAppendTime"})...).failed(t, 1, "would replace the timestamps")
	create("used", 3, keep)
	produceAll(t, r.kafka.Client, &kgo.Record{Topic: "used", Partition: 2})
	sediment(t, into("used")...).failed(t, 1, "used-2 on the target holds records")
	sediment(t, append(into("window"), "--until-time", "1h")...).failed(t, 1, "is the target of another restore")

	r.interrupt(t, create("shared", 3, keep), topicPartition{"shared", 0})
	produceAll(t, r.kafka.Client, &kgo.Record{Topic: "shared"})
	sediment(t, into("shared")...).failed(t, 1, "another producer has written")
}
