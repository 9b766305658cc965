package coverage

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// hourly has entries of 1,000 offsets and 100,000 bytes, written an hour apart. The last is an hour old.
func hourly(count int) *manifest.Manifest {
	m := &manifest.Manifest{End: int64(count) * 1000}
	for i := range int64(count) {
		written := noon.Add(time.Duration(i-int64(count)) * time.Hour)
		m.Entries = append(m.Entries, manifest.Entry{
			Range: manifest.Range{First: i * 1000, End: (i + 1) * 1000}, Kind: manifest.Data,
			Log: manifest.Object{Size: 100_000}, MaxTimestamp: written.UnixMilli(), Uploaded: written,
		})
	}
	return m
}

// memoryPages counts its reads.
type memoryPages struct {
	entries map[string][]manifest.Entry
	reads   int
}

func (p *memoryPages) ReadPage(_ context.Context, page manifest.Page) ([]manifest.Entry, error) {
	p.reads++
	return p.entries[page.Name], nil
}

// paginate moves all but the last entries into pages.
func paginate(m *manifest.Manifest, size int) *memoryPages {
	pages := &memoryPages{entries: map[string][]manifest.Entry{}}
	for ; len(m.Entries) > size; m.Entries = m.Entries[size:] {
		entries, name := m.Entries[:size], fmt.Sprint(len(m.Pages))
		pages.entries[name] = entries
		m.Pages = append(m.Pages, manifest.Page{
			Name: name, Range: manifest.Range{First: entries[0].First, End: entries[size-1].End},
			Totals: (&manifest.Manifest{Entries: entries}).Totals(),
		})
	}
	return pages
}

// offloading has all of m on the broker, and 500 offsets more.
func offloading(m *manifest.Manifest, local offload.Retention) *evaluation {
	e := sound()
	e.rule.Local, e.archived.End = local, m.End
	e.position.LogStart, e.position.HighWatermark = 0, m.End+500
	return e
}

func TestWhatOffloadingWouldFree(t *testing.T) {
	type change = func(*evaluation, *manifest.Manifest)
	limits := func(local offload.Retention) change {
		return func(e *evaluation, _ *manifest.Manifest) { e.rule.Local = local }
	}
	trimmed := func(e *evaluation, m *manifest.Manifest) {
		m.Floor, m.Entries, e.archived.First, e.archived.floor = 2000, m.Entries[2:], 2000, 2000
	}
	for name, test := range map[string]struct {
		change          change
		logStart, bytes int64
		blocked         offload.Cause
	}{
		"by age":            {func(*evaluation, *manifest.Manifest) {}, 6000, 600_000, ""},
		"nothing is due":    {limits(offload.Retention{Age: 24 * time.Hour}), 0, 0, ""},
		"by size":           {limits(offload.Retention{Bytes: 250_000}), 8000, 800_000, ""},
		"age before size":   {limits(offload.Retention{Age: 4 * time.Hour, Bytes: 900_000}), 6000, 600_000, ""},
		"the archive's end": {limits(offload.Retention{Age: time.Second}), 10_000, 1_000_000, ""},
		"the active segment": {func(e *evaluation, m *manifest.Manifest) {
			e.rule.Local.Age, e.position.HighWatermark = time.Second, m.End
		}, 9000, 900_000, ""},
		"uploads are behind": {func(e *evaluation, _ *manifest.Manifest) {
			e.rule.Local.Age, e.rule.MaxUploadInterval = time.Second, time.Minute
		}, 10_000, 1_000_000, offload.NotArchived},
		"a log start inside an entry": {func(e *evaluation, _ *manifest.Manifest) {
			e.position.LogStart = 2500
		}, 6000, 350_000, ""},
		"an open transaction": {func(_ *evaluation, m *manifest.Manifest) {
			m.Open = []manifest.OpenTransaction{{First: 3500}}
		}, 3000, 300_000, offload.OpenTransaction},
		"a transaction in what stays": {func(_ *evaluation, m *manifest.Manifest) {
			m.Open = []manifest.OpenTransaction{{First: 6000}}
		}, 6000, 600_000, ""},
		"a gap": {func(e *evaluation, m *manifest.Manifest) {
			e.archived.gaps = []manifest.Range{m.Entries[2].Range}
			m.Entries[2] = manifest.Entry{Range: m.Entries[2].Range, Kind: manifest.Gap}
		}, 2000, 200_000, offload.Gap},
		"a gap below the log start": {func(e *evaluation, m *manifest.Manifest) {
			e.archived.gaps, e.position.LogStart = []manifest.Range{m.Entries[2].Range}, 3000
			m.Entries[2] = manifest.Entry{Range: m.Entries[2].Range, Kind: manifest.Gap}
		}, 6000, 300_000, ""},
		"an archive that starts late": {func(e *evaluation, m *manifest.Manifest) {
			m.Entries, e.archived.First = m.Entries[2:], 2000
		}, 0, 0, offload.Gap},
		"expired": {func(e *evaluation, m *manifest.Manifest) {
			trimmed(e, m)
			e.policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: 8 * 3_600_000}
		}, 6000, 600_000, ""},
		"trimmed inside the first entry": {func(e *evaluation, m *manifest.Manifest) {
			m.Floor, e.archived.First, e.archived.floor = 500, 500, 500
		}, 6000, 600_000, ""},
		"trimmed":          {trimmed, 0, 0, offload.BelowFloor},
		"held":             {func(e *evaluation, _ *manifest.Manifest) { e.held = true }, 6000, 600_000, ""},
		"trimmed and held": {func(e *evaluation, m *manifest.Manifest) { trimmed(e, m); e.held = true }, 0, 0, offload.Held},
		"retention: topic": {func(e *evaluation, _ *manifest.Manifest) {
			e.policy.Retention = manifest.FollowTopic
		}, 0, 0, offload.Policy},
		"diverged": {func(e *evaluation, _ *manifest.Manifest) {
			e.elect(&cluster.EpochEndOffset{Epoch: 3, End: 9000})
		}, 0, 0, offload.OtherLineage},
	} {
		m := hourly(10)
		e := offloading(m, offload.Retention{Age: 4 * time.Hour})
		test.change(e, m)
		got, err := e.estimate(t.Context(), nil, m)
		require.NoError(t, err)
		require.Equal(t, &Offload{LogStart: test.logStart, Bytes: test.bytes, Blocked: test.blocked}, got, name)
	}
}

func TestPagesChangeNoEstimateAndFewAreRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := hourly(100)
		e := offloading(m, offload.Retention{
			Age:   time.Duration(rapid.IntRange(0, 110).Draw(t, "hours")) * time.Hour,
			Bytes: rapid.Int64Range(0, 110).Draw(t, "entries") * 100_000,
		})
		e.position.LogStart = rapid.Int64Range(0, m.End).Draw(t, "log start")
		if rapid.Bool().Draw(t, "open") {
			m.Open = []manifest.OpenTransaction{{First: rapid.Int64Range(0, m.End-1).Draw(t, "transaction")}}
		}
		want, err := e.estimate(t.Context(), nil, m)
		require.NoError(t, err)
		pages := paginate(m, 7)
		got, err := e.estimate(t.Context(), pages, m)
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.LessOrEqual(t, pages.reads, 2)
	})
}

func TestACutAppliesOnlyToTopicsThatAreNotOffloaded(t *testing.T) {
	for name, test := range map[string]struct {
		change    func(*evaluation)
		offloaded bool
	}{
		"offloaded":              {func(*evaluation) {}, true},
		"only a what-if":         {func(e *evaluation) { e.rule.Offloads = false }, false},
		"compacted":              {func(e *evaluation) { e.configs.Compacts = true }, false},
		"compacted, and a rule":  {func(e *evaluation) { e.configs.Compacts, e.rule.Local.Compacted = true, true }, true},
		"a topic that has no id": {func(e *evaluation) { e.TopicID = layout.ZeroTopicID }, false},
	} {
		e := sound()
		e.Cut, e.configs.TombstoneMs = time.Minute, noLimit.Milliseconds()
		e.rule.Local, e.rule.Offloads = offload.Retention{Age: time.Minute}, true
		test.change(e)
		p := e.verdict()
		require.Equal(t, test.offloaded, p.Offloaded, name)
		require.Equal(t, test.offloaded, p.Safe, name)
		require.Equal(t, map[bool]time.Duration{true: 7*24*time.Hour - 10*time.Minute}[test.offloaded], *p.Margin, name)
	}
}

func TestOffloadingIsJudgedByTheCatalog(t *testing.T) {
	expired := func(e *evaluation) { e.archived.First, e.archived.floor = 6000, 6000 }
	follows := func(e *evaluation) { e.policy.Retention = manifest.FollowTopic }
	for name, test := range map[string]struct {
		change func(*evaluation)
		state  State
		reason string
	}{
		"Kafka has the only copy":  {expired, Shortened, "Offloading would delete their only copy"},
		"offloading has begun":     {func(e *evaluation) { expired(e); e.markedOffloaded = true }, Covered, ""},
		"a floor at the log start": {func(e *evaluation) { e.archived.floor = 5000 }, Covered, ""},
		"retention: topic":         {follows, Refused, "the catalog has the archive's retention as"},
		"retention: topic, later":  {func(e *evaluation) { follows(e); e.markedOffloaded = true }, Refused, "would not offload"},
		"only a what-if":           {func(e *evaluation) { expired(e); follows(e); e.rule.Offloads = false }, Covered, ""},
	} {
		e := sound()
		e.Cut, e.rule.Local, e.rule.Offloads = 0, offload.Retention{Age: 6 * time.Hour}, true
		test.change(e)
		p := e.verdict()
		require.Equal(t, test.state, p.State, name)
		require.Equal(t, test.state == Covered, p.Safe, name)
		require.Contains(t, p.Reason, test.reason, name)
	}
}

func TestOffloadedTopicsThatTheRelayDoesNotServe(t *testing.T) {
	for name, test := range map[string]struct {
		change    func(*evaluation)
		notServed bool
	}{
		"an ordinary topic": {func(*evaluation) {}, false},
		"read: false":       {func(e *evaluation) { e.rule.Read = new(false) }, true},
		"a changelog":       {func(e *evaluation) { e.Topic = "app-changelog" }, true},
		"compacted":         {func(e *evaluation) { e.configs.Compacts = true }, true},
		"read: true":        {func(e *evaluation) { e.configs.Compacts, e.rule.Read = true, new(true) }, false},
		"left out":          {func(e *evaluation) { e.configs.Compacts, e.rule.Local.Compacted = true, false }, false},
		"no limit":          {func(e *evaluation) { e.Topic, e.rule.Local = "app-changelog", offload.Retention{} }, false},
	} {
		e := sound()
		e.rule.Local = offload.Retention{Age: time.Hour, Compacted: true}
		test.change(e)
		require.Equal(t, test.notServed, e.verdict().NotServed, name)
	}
}
