package repack

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
)

var midnight = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// described returns entries of ten records, one for each period, which were uploaded at its end.
func described(count int, period time.Duration) (entries []manifest.Entry) {
	for i := range int64(count) {
		from := midnight.Add(time.Duration(i) * period)
		entries = append(entries, manifest.Entry{
			Range: manifest.Range{First: 10 * i, End: 10*i + 10}, Kind: manifest.Data, Records: 10, Log: manifest.Object{Size: 1000},
			FirstTimestamp: from.UnixMilli(), MaxTimestamp: from.Add(period).UnixMilli() - 1, Uploaded: from.Add(period),
			Epochs: []manifest.Epoch{{Epoch: 3, First: 10 * i}},
		})
	}
	return entries
}

func newPlanner(onDemand bool, now time.Time) planner {
	return planner{
		limits: limitsOf(manifest.Topic{}, entry.Encoding{}, onDemand, now), now: now,
		usable: func(manifest.Entry) bool { return true },
	}
}

// spansOf gives each run as the indexes of its first entry and of the one after its last.
func spansOf(p plan) (spans [][2]int64) {
	for _, r := range p.runs {
		spans = append(spans, [2]int64{r.offsets().First / 10, r.offsets().End / 10})
	}
	return spans
}

func TestWhereARunEnds(t *testing.T) {
	type spans = [][2]int64
	whole, before, around := spans{{0, 6}}, spans{{0, 3}, {3, 6}}, spans{{0, 3}, {4, 6}}
	noTimestamps := func(e *manifest.Entry) { e.Modified, e.FirstTimestamp, e.MaxTimestamp = e.Uploaded, -1, -1 }
	// Each case changes the planner, or the fourth of six entries.
	for name, c := range map[string]struct {
		change func(p *planner, e *manifest.Entry)
		want   spans
	}{
		"nothing":              {func(*planner, *manifest.Entry) {}, whole},
		"an empty range":       {func(_ *planner, e *manifest.Entry) { *e = manifest.Entry{Range: e.Range, Kind: manifest.Empty} }, whole},
		"an open transaction":  {func(_ *planner, e *manifest.Entry) { e.Unstable = 25 }, whole},
		"a gap":                {func(_ *planner, e *manifest.Entry) { *e = manifest.Entry{Range: e.Range, Kind: manifest.Gap} }, around},
		"a large entry":        {func(_ *planner, e *manifest.Entry) { e.Log.Size = maxPartBytes }, around},
		"many transactions":    {func(_ *planner, e *manifest.Entry) { e.Txn.Size = maxTxnBytes + 1 }, around},
		"three merges":         {func(_ *planner, e *manifest.Entry) { e.Merges = 3 }, around},
		"another verdict":      {func(p *planner, e *manifest.Entry) { p.missing = offsetSet{e.Range} }, around},
		"no timestamps":        {func(_ *planner, e *manifest.Entry) { noTimestamps(e) }, around},
		"old records":          {func(_ *planner, e *manifest.Entry) { e.FirstTimestamp, e.MaxTimestamp = 5, 9 }, around},
		"a lost outcome":       {func(_ *planner, e *manifest.Entry) { e.Abandoned = []int64{7} }, before},
		"a fall in epochs":     {func(_ *planner, e *manifest.Entry) { e.Epochs[0].Epoch = 2 }, before},
		"the limit on bytes":   {func(p *planner, _ *manifest.Entry) { p.bytes = 3999 }, before},
		"the limit on batches": {func(p *planner, _ *manifest.Entry) { p.batches = 39 }, before},
		"the span":             {func(p *planner, _ *manifest.Entry) { p.span = 3 * time.Hour }, before},
		"a joint":              {func(p *planner, e *manifest.Entry) { p.joint = e.First }, before},
		"a lost outcome in an empty range": {func(_ *planner, e *manifest.Entry) {
			*e = manifest.Entry{Range: e.Range, Kind: manifest.Empty, Abandoned: []int64{7}}
		}, around},
		"an erased entry of any age": {func(_ *planner, e *manifest.Entry) {
			e.Records, e.FirstTimestamp, e.MaxTimestamp, e.Modified = 0, -1, -1, midnight.AddDate(-1, 0, 0)
		}, whole},
		"a late backfill": {func(_ *planner, e *manifest.Entry) { e.Uploaded = midnight.AddDate(0, 1, 0) }, whole},
	} {
		p, entries := newPlanner(true, midnight.AddDate(1, 0, 0)), described(6, time.Hour)
		c.change(&p, &entries[3])
		require.Equal(t, c.want, spansOf(p.plan(entries, 0, true)), name)
	}
}

func TestTwoEntriesThatCannotBecomeOne(t *testing.T) {
	for name, change := range map[string]func(a, b *manifest.Entry){
		"too many offsets for an index":                func(_, b *manifest.Entry) { b.End = math.MaxInt32 + 1 },
		"an old message would count a hole as records": func(a, b *manifest.Entry) { a.Epochs, b.Epochs, b.First = nil, nil, 15 },
		"a backfill would date a future timestamp": func(a, b *manifest.Entry) {
			a.MaxTimestamp, b.Uploaded = midnight.AddDate(9, 0, 0).UnixMilli(), midnight.AddDate(0, 1, 0)
		},
		"one would take the other's earlier file time": func(a, b *manifest.Entry) {
			a.MaxTimestamp, a.Modified, b.MaxTimestamp = -1, a.Uploaded, -1
		},
	} {
		entries := described(2, time.Hour)
		change(&entries[0], &entries[1])
		require.Empty(t, newPlanner(true, midnight.AddDate(1, 0, 0)).plan(entries, 0, true).runs, name)
	}
}

func TestOfAnOpenRunOnlyNewEntriesAreMerged(t *testing.T) {
	entries, now := described(40, time.Minute), midnight.Add(time.Hour)
	entries[7].Merges = 1
	closes := entries[0].Uploaded.Add(24 * time.Hour)

	waiting := newPlanner(false, now).plan(entries[:39], 0, true)
	require.Equal(t, plan{Outlook: Outlook{At: closes, Entries: 1}}, waiting)
	due := newPlanner(false, now).plan(entries, 0, true)
	require.Equal(t, [][2]int64{{8, 40}}, spansOf(due))
	require.Equal(t, Outlook{At: closes, Entries: 32}, due.Outlook)
	require.Zero(t, due.resume)

	require.Empty(t, newPlanner(true, now).plan(entries[:9], 0, true).runs)
	require.Equal(t, [][2]int64{{8, 10}}, spansOf(newPlanner(true, now).plan(entries[:10], 0, true)))
	require.Equal(t, [][2]int64{{0, 9}}, spansOf(newPlanner(false, closes).plan(entries[:9], 0, true)))
}

func TestAStepIsBounded(t *testing.T) {
	p, entries := newPlanner(false, midnight.AddDate(1, 0, 0)), described(700, time.Second)
	many := p.plan(entries, 0, true)
	require.Equal(t, [][2]int64{{0, 256}}, spansOf(many))
	require.True(t, many.More)
	require.EqualValues(t, 2560, many.resume)

	for i := range entries {
		entries[i].Log.Size = 8 << 20
	}
	require.Equal(t, [][2]int64{{0, 16}}, spansOf(p.plan(entries, 0, true)))
}

func TestLimitsFollowTheShortestRetention(t *testing.T) {
	const hour = manifest.Milliseconds(time.Hour / time.Millisecond)
	byAge := func(hours manifest.Milliseconds) manifest.Policy {
		return manifest.Policy{Retention: manifest.ByAge, MaxAge: hours * hour}
	}
	follow := manifest.Policy{Retention: manifest.FollowTopic}
	earlier := func(until time.Time) []manifest.EarlierPolicy {
		return []manifest.EarlierPolicy{{Policy: byAge(10), Until: until}}
	}
	for name, c := range map[string]struct {
		topic manifest.Topic
		span  time.Duration
		bytes int64
	}{
		"forever":          {manifest.Topic{}, maxSpan, maxRunBytes},
		"a year":           {manifest.Topic{Policy: byAge(9000)}, maxSpan, maxRunBytes},
		"sealed":           {manifest.Topic{Policy: byAge(20), Sealed: true}, 2 * time.Hour, maxRunBytes},
		"compacted":        {manifest.Topic{Policy: byAge(20), CleanupPolicy: "compact"}, maxSpan, maxRunBytes},
		"still binding":    {manifest.Topic{Policy: byAge(20), Earlier: earlier(midnight.Add(1))}, time.Hour, maxRunBytes},
		"binding no more":  {manifest.Topic{Policy: byAge(20), Earlier: earlier(midnight)}, 2 * time.Hour, maxRunBytes},
		"by size":          {manifest.Topic{Policy: manifest.Policy{Retention: manifest.ByAge, MaxAge: 9000 * hour, MaxBytes: 500}}, maxSpan, 50},
		"Kafka's default":  {manifest.Topic{Policy: follow}, 168 * time.Hour / 10, maxRunBytes},
		"the topic's time": {manifest.Topic{Policy: follow, Configs: map[string]string{"retention.ms": "10000"}}, time.Second, maxRunBytes},
		"the topic's size": {
			manifest.Topic{Policy: follow, Configs: map[string]string{"retention.ms": "-1", "retention.bytes": "900"}}, maxSpan, 90,
		},
	} {
		l := limitsOf(c.topic, entry.Encoding{}, false, midnight)
		require.Equal(t, c.span, l.span, name)
		require.Equal(t, c.bytes, l.bytes, name)
	}
}
