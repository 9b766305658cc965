package uploader

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestWhetherAnEntryMayLackATombstone(t *testing.T) {
	thinned := func(first int64) st.Piece {
		return st.Batch{First: first, End: first + 10, Keep: []int64{first + 9}, Time: 1}
	}
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d) }
	for name, c := range map[string]struct {
		rest   []st.Piece
		change func(*tombstoneCheck)
		want   manifest.Deletions
	}{
		"it is whole":           {[]st.Piece{st.Records(10, 20)}, nil, ""},
		"it only has markers":   {[]st.Piece{st.Txn(7, 10, 14), st.Marker(7, 14, st.Commit), st.Txn(7, 15, 19), st.Marker(7, 19, st.Abort)}, nil, manifest.DeletionsKept},
		"it was compacted":      {[]st.Piece{thinned(10)}, nil, manifest.DeletionsMissing},
		"all of it has gone":    {nil, nil, manifest.DeletionsMissing},
		"it was lately active":  {[]st.Piece{thinned(10)}, func(c *tombstoneCheck) { c.uncleaned = uncleaned{ago(time.Minute), 10} }, manifest.DeletionsKept},
		"that was too long ago": {[]st.Piece{thinned(10)}, func(c *tombstoneCheck) { c.uncleaned = uncleaned{ago(2 * time.Hour), 10} }, manifest.DeletionsMissing},
		"the copy has just begun": {
			[]st.Piece{thinned(10)}, func(c *tombstoneCheck) { c.copyingSince = ago(time.Minute) }, manifest.DeletionsUnneeded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(0, st.Batch{End: 10, Time: 1})
			f.log.SetHighWatermark(10)
			f.backfill()
			f.log.Replace(0, thinned(0))
			f.log.Append(10, c.rest...)
			f.log.Append(20)

			p := f.leaderPass()
			p.compacted = func(context.Context) (bool, error) { return true, nil }
			p.tombstones = &tombstoneCheck{
				replica: f.identify(), copyingSince: ago(-time.Minute),
				retention: func(context.Context) time.Duration { return time.Hour },
			}
			if c.change != nil {
				c.change(p.tombstones)
			}
			_, err := p.run(t.Context(), plan(f.segments(), []manifest.Range{{First: 10, End: 20}}, 0, 20))
			require.NoError(t, err)
			require.Equal(t, c.want, f.manifest().Entries[1].Deletions)
		})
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
		term := &term{position: cluster.Position{HighWatermark: 200}}
		term.done, term.outline.firstUpload = c.done, c.firstUpload
		term.assess(f.segments(), limitsOf(topic), now)
		require.InDelta(t, c.margin.Seconds(), term.standing.marginSeconds(now), 0, name)
		require.Equal(t, c.done > 100, term.standing.uncleaned.at.Equal(now), name)
	}
}

func TestDeleteRetentionRunsOnlyOnceTheActiveSegmentHasRolled(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	written := time.Now().Truncate(time.Second)
	require.NoError(t, os.Chtimes(f.log.File(0), written, written))
	term := &term{position: cluster.Position{HighWatermark: 100}}
	marginAfter := func(d time.Duration) float64 {
		term.assess(f.segments(), limits{-1, -1, time.Hour}, written.Add(d))
		return term.standing.marginSeconds(written.Add(d))
	}
	require.InDelta(t, 3600, marginAfter(time.Minute), 0)
	require.InDelta(t, 3600, marginAfter(25*time.Hour), 0)
	shown := (&row{standing: term.standing}).at(written.Add(25 * time.Hour))
	require.Equal(t, new(3600.0), shown.MarginSeconds)
	require.Equal(t, status.OK, shown.State())

	f.log.Append(100)
	require.InDelta(t, 3000, marginAfter(25*time.Hour+10*time.Minute), 0)
}
