package pinterest_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/pinterest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

type segments = map[int64][]st.Piece

func withSegments(t *testing.T, all segments) *bucket {
	b := newBucket(t)
	for base, pieces := range all {
		b.upload(base, pieces...)
	}
	return b
}

// again is the same offsets of a topic that was created again.
func again(first, end int64, epoch int32) st.Batches { return later(run(first, end, epoch), hour) }

func skip(t *testing.T, text string) pinterest.Choice {
	parsed, err := pinterest.ParseSkip(text)
	require.NoError(t, err)
	return pinterest.Choice{Skip: []pinterest.Skip{parsed}}
}

func TestOverlapsAreReadOnceAndHolesAreLeft(t *testing.T) {
	t.Parallel()
	b := withSegments(t, segments{0: {run(0, 40, 0)}, 10: {run(10, 20, 0)}, 30: {run(30, 40, 0), run(40, 50, 1)}, 70: {run(70, 80, 1)}})
	b.put("011/"+key(70), run(70, 90, 1).Bytes())
	b.put(key(90), nil)
	log := b.examine(pinterest.Choice{}, nil)
	require.NoError(t, log.Err)
	require.Empty(t, log.Notes)
	require.Equal(t, [][2]int64{{0, 10}, {10, 20}, {20, 30}, {30, 50}, {70, 90}}, extents(log))
	requireLog(t, log, run(0, 40, 0), run(40, 50, 1), run(70, 90, 1))
}

func TestATailThatALaterLeaderReplacedIsLeftOut(t *testing.T) {
	t.Parallel()
	b := withSegments(t, segments{0: {run(0, 30, 0)}, 30: {run(30, 40, 0)}, 10: {run(10, 20, 0), run(20, 35, 1)}})
	log := b.examine(pinterest.Choice{}, nil)
	require.NoError(t, log.Err)
	require.Equal(t, []string{fmt.Sprintf("left out offsets [20, 40) of %s, %s: a later leader has replaced them, as %s shows",
		key(0), key(30), key(10))}, log.Notes)
	requireLog(t, log, run(0, 20, 0), run(20, 35, 1))
}

func TestSegmentsThatContradictEachOtherAreNamedAndNeverMixed(t *testing.T) {
	t.Parallel()
	for what, c := range map[string]struct {
		older, newer segments
		reason       string
	}{
		"an overlap":   {segments{0: {run(0, 10, 0)}, 10: {run(10, 20, 0)}}, segments{15: {again(15, 25, 0)}, 40: {again(40, 50, 0)}}, "different records at offset 15"},
		"a new leader": {segments{0: {run(0, 20, 0)}}, segments{15: {run(15, 25, 1)}}, "(leader epochs 0 and 1)"},
		"one epoch":    {segments{0: {run(0, 20, 0)}}, segments{5: {run(5, 10, 0), again(10, 25, 0)}}, "different records at offset 10"},
		"epochs":       {segments{0: {run(0, 10, 3)}}, segments{10: {again(10, 20, 0)}}, "leader epochs step back from 3"},
		"times":        {segments{10: {run(10, 20, 0)}, 20: {run(20, 30, 0)}}, segments{0: {again(0, 10, 0)}}, "timestamps step back"},
		"in a hole":    {segments{0: {run(0, 10, 0)}, 40: {run(40, 50, 0)}}, segments{20: {again(20, 30, 0)}}, "timestamps step back"},
	} {
		b := withSegments(t, c.older)
		for base, pieces := range c.newer {
			b.upload(base, pieces...)
		}
		log := b.examine(pinterest.Choice{}, nil)
		require.Empty(t, log.Segments(), what)
		for _, part := range []string{"of 2 histories", c.reason, "--history", "--skip t-0:"} {
			require.ErrorContains(t, log.Err, part, what)
		}
		for choice, alone := range map[pinterest.HistoryNumber]segments{1: c.older, 2: c.newer, pinterest.Newest: c.newer} {
			want, err := read(withSegments(t, alone).examine(pinterest.Choice{}, nil))
			require.NoError(t, err)
			chosen := b.examine(pinterest.Choice{History: choice}, nil)
			require.NoError(t, chosen.Err, what)
			requireLog(t, chosen, st.Raw(want))
			for base := range alone {
				require.ErrorContains(t, log.Err, key(base), what)
			}
		}
		require.Error(t, b.examine(pinterest.Choice{History: 3}, nil).Err)
	}
}

func TestSkippingASegmentJoinsTheOthers(t *testing.T) {
	t.Parallel()
	b := withSegments(t, segments{0: {run(0, 10, 0)}, 10: {run(10, 20, 0)}, 15: {run(15, 25, 1)}})
	log := b.examine(skip(t, "t-0:10"), nil)
	require.NoError(t, log.Err)
	requireLog(t, log, run(0, 10, 0), run(15, 25, 1))
	requireLog(t, b.examine(skip(t, "t-0:0-10"), nil), run(15, 25, 1))
	require.Error(t, b.examine(skip(t, "t-1:10"), nil).Err)
}

func TestTimestampsThatAreOutOfOrder(t *testing.T) {
	t.Parallel()
	// One batch that is in order is enough.
	mixed := []st.Piece{again(0, 10, 0), run(10, 15, 0), again(15, 20, 0), run(20, 25, 0)}
	requireLog(t, withSegments(t, segments{0: mixed[:1], 10: mixed[1:]}).examine(pinterest.Choice{}, nil), mixed...)

	b := withSegments(t, segments{0: mixed[:1], 10: mixed[1:2]})
	require.ErrorContains(t, b.examine(pinterest.Choice{}, nil).Err, "--ignore-timestamps")
	requireLog(t, b.examine(pinterest.Choice{IgnoreTimestamps: true}, nil), mixed[:2]...)
}

func TestTheLiveLogDecides(t *testing.T) {
	t.Parallel()
	old := segments{0: {run(0, 10, 1)}, 10: {run(10, 20, 1)}}
	for what, c := range map[string]struct {
		bucket    segments
		live      *pinterest.Live
		want      []st.Piece
		note, err string
	}{
		"it agrees":                     {old, liveLog(15, 30, 1, run(15, 30, 1)), []st.Piece{run(0, 20, 1)}, "", ""},
		"it follows":                    {old, liveLog(25, 30, 2, run(25, 30, 2)), []st.Piece{run(0, 20, 1)}, "only leader epochs and timestamps", ""},
		"it has expired":                {old, liveLog(30, 30, 1), []st.Piece{run(0, 20, 1)}, "only leader epochs and timestamps", ""},
		"it has committed less":         {old, liveLog(0, 15, 1, run(0, 15, 1)), []st.Piece{run(0, 15, 1)}, "[15, 20), which are past the high watermark", ""},
		"it has another tail":           {old, liveLog(10, 30, 2, run(10, 15, 1), run(15, 30, 2)), []st.Piece{run(0, 15, 1)}, "[15, 20) of " + key(10), ""},
		"it has other records":          {old, liveLog(15, 30, 1, again(15, 30, 1)), nil, "", "and the live log have different records at offset 15"},
		"it is younger":                 {old, liveLog(30, 30, 0), nil, "", "has leader epoch 1, and the live log is at 0"},
		"it is shorter":                 {old, liveLog(5, 5, 1), nil, "", "the live log's high watermark is 5"},
		"it starts in an earlier epoch": {old, liveLog(25, 30, 1, again(25, 30, 0)), nil, "", "leader epochs step back from 1"},
		"it starts at an earlier time":  {old, liveLog(25, 30, 1, later(run(25, 30, 1), -hour)), nil, "", "timestamps step back"},
		"it agrees only past a hole": {
			segments{0: old[0], 20: {run(20, 30, 2)}},
			liveLog(25, 40, 2, run(25, 40, 2)),
			[]st.Piece{run(0, 10, 1), run(20, 30, 2)},
			"show that offsets [0, 10) are committed", "",
		},
		"it was created again": {
			segments{0: old[0], 10: old[10], 25: {again(25, 30, 1)}},
			liveLog(15, 30, 1, again(15, 30, 1)),
			[]st.Piece{again(25, 30, 1)},
			"", "imported only history 2 of 2",
		},
		"it was created twice again": {
			segments{0: {run(0, 10, 1)}, 5: {again(5, 20, 1)}}, liveLog(15, 30, 1, later(run(15, 30, 1), 2*hour)), nil, "", "of 2 histories",
		},
	} {
		t.Run(what, func(t *testing.T) {
			log := withSegments(t, c.bucket).examine(pinterest.Choice{}, c.live)
			requireLog(t, log, c.want...)
			require.Equal(t, c.note != "", len(log.Notes) > 0, log.Notes)
			require.Contains(t, strings.Join(log.Notes, "\n"), c.note)
			if c.err == "" {
				require.NoError(t, log.Err)
			} else {
				require.ErrorContains(t, log.Err, c.err)
			}
		})
	}
	contradicted := withSegments(t, segments{0: old[0], 5: {again(5, 20, 1)}})
	require.Empty(t, contradicted.examine(pinterest.Choice{History: 1}, liveLog(0, 20, 1, again(0, 20, 1))).Segments())
}

func TestAHoleInACompactedTopicIsAGapUnlessTheLiveLogShowsItEmpty(t *testing.T) {
	t.Parallel()
	thinned := st.Batch{First: 25, End: 30, Keep: []int64{26}}
	b := withSegments(t, segments{0: {run(0, 5, 0)}, 10: {run(15, 20, 0)}, 25: {run(25, 30, 0)}})
	live := liveLog(0, 35, 0, run(15, 25, 0), thinned, run(30, 35, 0))
	holes := [][2]int64{{0, 5}, {10, 20}, {25, 30}}
	require.Equal(t, holes, extents(b.examine(pinterest.Choice{}, nil)))
	require.Equal(t, holes, extents(b.examine(pinterest.Choice{}, live)))

	live.Compacted = true
	log := b.examine(pinterest.Choice{}, live)
	require.NoError(t, log.Err)
	require.Equal(t, [][2]int64{{0, 10}, {10, 20}, {25, 30}}, extents(log))
	requireLog(t, log, run(0, 5, 0), run(15, 20, 0), run(25, 30, 0))
}

// Replicas roll at different offsets, uploads are lost, and the topic is created again over the same offsets.
func TestAnImportIsAlwaysOfOneLog(t *testing.T) {
	t.Parallel()
	const end, seeds = 200, 25
	var confirmed int
	for seed := range uint64(seeds) {
		random, b := rand.New(rand.NewPCG(seed, 0)), newBucket(t)
		lives := []st.Batches{append(run(0, 100, 0), run(100, end, 2)...), append(again(0, 50, 0), again(50, end, 3)...)}
		var has [end / 5]bool
		for life, batches := range lives {
			for replica := range 2 {
				for first := 0; first < len(batches); {
					last := min(first+1+random.IntN(8), len(batches))
					if random.IntN(3) > 0 {
						b.put(fmt.Sprintf("%d%d/%s", life, replica, key(int64(first*5))), batches[first:last].Bytes())
						for i := first; i < last && life == 1; i++ {
							has[i] = true
						}
					}
					first = last
				}
			}
		}
		var want st.Batches
		for i, batch := range lives[1] {
			if has[i] {
				want = append(want, batch)
			}
		}
		requireLog(t, b.examine(pinterest.Choice{}, liveLog(0, end, 3, lives[1])), want)

		require.Empty(t, b.examine(pinterest.Choice{}, nil).Segments(), seed)
		got, err := read(b.examine(pinterest.Choice{History: pinterest.Newest}, nil))
		require.NoError(t, err)
		for _, batch := range lives[0] {
			require.False(t, bytes.Contains(got, batch.Bytes()), "seed %d, offset %d", seed, batch.First)
		}
		if bytes.Equal(got, want.Bytes()) {
			confirmed++
		}
	}
	require.Greater(t, confirmed, seeds*9/10, "without brokers, nearly all of the newer life should be found")
}
