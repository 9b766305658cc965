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
		at := limitsOf(c.topic).lossAt(c.segments, rolled.Modified, now)
		if c.margin == never {
			require.Zero(t, at, name)
		} else {
			require.Equal(t, c.margin, at.Sub(now), name)
		}
	}
}

func TestAStandingFollowsTheOldestUnarchivedSegment(t *testing.T) {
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
	at := func(done int64) standing {
		term := &term{position: cluster.Position{HighWatermark: 300}, memory: memory{done: done}, waiting: now.Add(-5 * time.Minute)}
		term.assess(segments, limits{time.Hour, -1, -1}, now)
		return term.standing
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
			[]float64{float64(s.bytes), s.lagSeconds(now), s.marginSeconds(now)}, "archived up to %d", done)
	}
	s := at(300)
	require.Equal(t, []float64{0, 0, math.Inf(1)}, []float64{float64(s.bytes), s.lagSeconds(now), s.marginSeconds(now)})

	f.log.Append(200, st.Run(300, 400, 10))
	require.Equal(t, size(200, 400), at(200).bytes, "an append changes no listing")
}

func TestASavedWaitEndsWithItsSegment(t *testing.T) {
	now := time.Now()
	saved, written := now.Add(-time.Hour), now.Add(-time.Minute)
	for base, want := range map[int64]time.Time{0: saved, 100: written} {
		term := &term{position: cluster.Position{HighWatermark: 150}, waiting: saved}
		term.noteWaiting([]watcher.Segment{{Base: base, Modified: written}}, now)
		require.Equal(t, want, term.waiting)
	}
}
