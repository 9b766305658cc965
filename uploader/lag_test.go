package uploader

import (
	"encoding/binary"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/watcher"
)

func TestWhenKafkaMayDeleteASegment(t *testing.T) {
	now := time.Now()
	rolled := watcher.Segment{Size: 100, Next: 10, Modified: now.Add(-10 * time.Minute)}
	dropped := rolled
	dropped.Dropped = true
	active := watcher.Segment{Base: 10, Size: 200}
	topic := func(policy string, age time.Duration, bytes int64) *cluster.Topic {
		return &cluster.Topic{CleanupPolicy: policy, RetentionMs: max(age.Milliseconds(), -1), RetentionBytes: bytes}
	}
	const never, forever = -1, -time.Second
	for name, c := range map[string]struct {
		topic    *cluster.Topic
		segments []watcher.Segment
		margin   time.Duration
	}{
		"by age":               {topic("delete", time.Hour, -1), []watcher.Segment{rolled, active}, 50 * time.Minute},
		"past its age":         {topic("compact,delete", time.Minute, -1), []watcher.Segment{rolled, active}, 0},
		"by size":              {topic("delete", forever, 500), []watcher.Segment{rolled, active}, 15 * time.Minute},
		"past its size":        {topic("delete", time.Hour, 150), []watcher.Segment{rolled, active}, 0},
		"the sooner of both":   {topic("delete", 15*time.Minute, 500), []watcher.Segment{rolled, active}, 5 * time.Minute},
		"nothing follows it":   {topic("delete", forever, 50), []watcher.Segment{rolled}, never},
		"no limit":             {topic("delete", forever, -1), []watcher.Segment{rolled, active}, never},
		"only compacted":       {topic("compact", time.Hour, 1), []watcher.Segment{rolled, active}, never},
		"not described":        {nil, []watcher.Segment{rolled, active}, never},
		"deleted already":      {nil, []watcher.Segment{dropped, active}, 0},
		"the largest settings": {&cluster.Topic{CleanupPolicy: "delete", RetentionMs: math.MaxInt64, RetentionBytes: math.MaxInt64}, []watcher.Segment{rolled, active}, never},
	} {
		at := kafkaRetentionOf(c.topic).lossAt(c.segments, rolled.Modified, now)
		if c.margin == never {
			require.Zero(t, at, name)
		} else {
			require.Equal(t, c.margin, at.Sub(now), name)
		}
	}
}

func TestTheLagFollowsTheOldestUnarchivedSegment(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200, 300)
	now := time.Now().Truncate(time.Second)
	for base, age := range map[int64]time.Duration{0: 30 * time.Minute, 100: 20 * time.Minute, 200: time.Minute} {
		require.NoError(t, os.Chtimes(f.log.File(base), now, now.Add(-age)))
	}
	// Kafka goes by the records' timestamps, which can be older than their file.
	stamp := binary.BigEndian.AppendUint64(nil, uint64(now.Add(-45*time.Minute).UnixMilli()))
	require.NoError(t, os.WriteFile(strings.TrimSuffix(f.log.File(100), "log")+"timeindex", append(stamp, 0, 0, 0, 99), 0o600))
	segments := f.segments()
	size := func(first, end int64) int64 { return int64(len(st.Run(first, end, 10).Bytes())) }
	at := func(done int64) lag {
		leader := &leaderState{position: cluster.Position{HighWatermark: 300}, sync: syncState{doneOffset: done}, tail: activeTail{since: now.Add(-5 * time.Minute)}}
		leader.updateLag(segments, kafkaRetention{time.Hour, -1, -1}, now)
		return leader.lag
	}
	for done, want := range map[int64]struct {
		bytes       int64
		lag, margin time.Duration
	}{
		0:   {size(0, 300), 30 * time.Minute, 30 * time.Minute},
		150: {size(150, 300), 20 * time.Minute, 15 * time.Minute},
		200: {size(200, 300), 5 * time.Minute, 59 * time.Minute},
	} {
		s := at(done)
		require.Equal(t, []float64{float64(want.bytes), want.lag.Seconds(), want.margin.Seconds()},
			[]float64{float64(s.bytes), s.seconds(now), s.marginSeconds(now)}, "archived up to %d", done)
	}
	s := at(300)
	require.Equal(t, []float64{0, 0, math.Inf(1)}, []float64{float64(s.bytes), s.seconds(now), s.marginSeconds(now)})

	f.log.Append(200, st.Run(300, 400, 10))
	require.Equal(t, size(200, 400), at(200).bytes, "an append changes no listing")
}

func TestASavedWaitEndsWithItsSegment(t *testing.T) {
	now := time.Now()
	saved, written := now.Add(-time.Hour), now.Add(-time.Minute)
	for base, want := range map[int64]time.Time{0: saved, 100: written} {
		tail := activeTail{since: saved}
		tail.update([]watcher.Segment{{Base: base, Modified: written}}, 0, 150, now)
		require.Equal(t, want, tail.since)
	}
}

func TestTheMarginOfACompactedTopicCountsDeleteRetention(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	now := time.Now().Truncate(time.Second)
	for base, age := range map[int64]time.Duration{0: 40 * time.Minute, 100: time.Minute} {
		require.NoError(t, os.Chtimes(f.log.File(base), now, now.Add(-age)))
	}
	for name, c := range map[string]struct {
		policy      string
		done        int64
		firstUpload time.Time
		margin      time.Duration
	}{
		"a rolled segment":         {"compact", 50, time.Time{}, 20 * time.Minute},
		"the active segment":       {"compact", 150, time.Time{}, time.Hour},
		"an archive that is new":   {"compact", 50, now.Add(-5 * time.Minute), 55 * time.Minute},
		"retention that is sooner": {"compact,delete", 50, time.Time{}, 10 * time.Minute},
	} {
		topic := &cluster.Topic{CleanupPolicy: c.policy, RetentionMs: 3_000_000, RetentionBytes: -1, DeleteRetention: time.Hour}
		leader := &leaderState{position: cluster.Position{HighWatermark: 200}}
		leader.sync.doneOffset, leader.archive.firstUpload = c.done, c.firstUpload
		leader.updateLag(f.segments(), kafkaRetentionOf(topic), now)
		require.InDelta(t, c.margin.Seconds(), leader.lag.marginSeconds(now), 0, name)
		require.Equal(t, c.done > 100, leader.lag.cleaner.uncleaned.At.Equal(now), name)
	}
}

func TestDeleteRetentionRunsOnlyOnceTheActiveSegmentHasRolled(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	written := time.Now().Truncate(time.Second)
	require.NoError(t, os.Chtimes(f.log.File(0), written, written))
	leader := &leaderState{position: cluster.Position{HighWatermark: 100}}
	marginAfter := func(d time.Duration) float64 {
		leader.updateLag(f.segments(), kafkaRetention{-1, -1, time.Hour}, written.Add(d))
		return leader.lag.marginSeconds(written.Add(d))
	}
	require.InDelta(t, 3600, marginAfter(time.Minute), 0)
	require.InDelta(t, 3600, marginAfter(25*time.Hour), 0)
	shown := (&statusRow{lag: leader.lag}).at(written.Add(25 * time.Hour))
	require.Equal(t, new(3600.0), shown.MarginSeconds)
	require.Equal(t, status.OK, shown.State())

	f.log.Append(100)
	require.InDelta(t, 3000, marginAfter(25*time.Hour+10*time.Minute), 0)
}
