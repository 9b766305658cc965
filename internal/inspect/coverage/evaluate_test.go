package coverage

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// sound keeps a week on the broker, takes an offset of 100 bytes a second, and is ten minutes behind.
func sound() *evaluation {
	return &evaluation{
		partitionInfo: &partitionInfo{
			leader: 1, rule: Rule{Upload: true, MaxUploadInterval: time.Hour}, policy: manifest.Policy{Retention: manifest.Forever},
			archived: &archiveSummary{
				Range: manifest.Range{End: 9400}, leaderEpoch: 3, endEpoch: 3, uploaded: noon.Add(-10 * time.Minute),
				sampleBytes: 940_000, sampleOffsets: 9400, sampleSince: noon.Add(-10_000 * time.Second),
			},
			position: &cluster.Position{LeaderEpoch: 3, LogStart: 5000, HighWatermark: 10_000},
			configs:  cluster.Retention{Deletes: true, Ms: (7 * 24 * time.Hour).Milliseconds(), Bytes: -1},
			oldest:   noon.Add(-10 * time.Minute),
		},
		Options: Options{Cut: 6 * time.Hour}, agent: agentInfo{present: true}, now: noon,
	}
}

func (e *evaluation) verdict() Partition {
	return evaluate(e.partitionInfo, e.Options, e.agent, e.now)
}

func (e *evaluation) elect(reply *cluster.EpochEndOffset) {
	e.position.LeaderEpoch, e.epochEnd = 4, reply
}

// open leaves a transaction open in the archive from offset 9000.
func (e *evaluation) open(age time.Duration, coordination cluster.CoordinatorState, leadersStable int64) {
	e.archived.open = &manifest.OpenTransaction{Producer: 7, First: 9000, Since: noon.Add(-age)}
	e.coordination, e.stability = coordination, &cluster.StableOffsets{Stable: leadersStable, LogStart: 5000, HighWatermark: 10_000}
}

func compactedFor(kept time.Duration) cluster.Retention {
	return cluster.Retention{Compacts: true, Ms: 1, Bytes: 1, TombstoneMs: kept.Milliseconds()}
}

// faults each make a sound partition unsafe.
var faults = []struct {
	name  string
	state State
	apply func(*evaluation)
}{
	{"left out", LeftOut, func(e *evaluation) { e.rule.Upload = false }},
	{"no leader", Offline, func(e *evaluation) { e.leader = -1 }},
	{"no answer", Unknown, func(e *evaluation) { e.unknown = errors.New("timed out") }},
	{"only backfilled", NoAgent, func(e *evaluation) { e.policy = manifest.Policy{} }},
	{"stalled", NoAgent, func(e *evaluation) { e.now = noon.Add(70 * time.Minute) }},
	{"rewound", Diverged, func(e *evaluation) { e.archived.leaderEpoch = 9 }},
	{"ahead of the leader", Diverged, func(e *evaluation) { e.position.HighWatermark = 9000 }},
	{"overwritten and overtaken", Diverged, func(e *evaluation) { e.elect(&cluster.EpochEndOffset{Epoch: 3, End: 9000}) }},
	{"an epoch that the leader never had", Diverged, func(e *evaluation) { e.elect(&cluster.EpochEndOffset{Epoch: 2, End: 9900}) }},
	{"lineage unanswered", Unknown, func(e *evaluation) { e.elect(nil) }},
	{"deleted past the end", Incomplete, func(e *evaluation) { e.position.LogStart = 9401 }},
	{"starts after the log", Incomplete, func(e *evaluation) { e.archived.First = 5001 }},
	{"a gap that Kafka has", Incomplete, func(e *evaluation) { e.archived.gaps = []manifest.Range{{First: 4000, End: 5001}} }},
	{"a gap for good", Lost, func(e *evaluation) { e.archived.gaps = []manifest.Range{{First: 4000, End: 5000}} }},
	{"no configs", Unknown, func(e *evaluation) { e.configs.Err = errors.New("denied") }},
	{"far behind", AtRisk, func(e *evaluation) { e.oldest = noon.Add(-4 * time.Hour) }},
	{"a short retention of its own", AtRisk, func(e *evaluation) { e.configs.Ms = (59 * time.Minute).Milliseconds() }},
	{"a small retention.bytes", AtRisk, func(e *evaluation) { e.configs.Bytes = 100_000 }},
	{"retention.bytes and no sample", Unknown, func(e *evaluation) { e.configs.Bytes, e.archived.sampleOffsets = 1<<40, 0 }},
	{"follows the topic", Shortened, func(e *evaluation) { e.policy.Retention = manifest.FollowTopic }},
	{"expired sooner than Kafka", Shortened, func(e *evaluation) { e.archived.First, e.archived.floor = 6000, 6000 }},
	{"no timestamps", Unknown, func(e *evaluation) { e.oldest = time.Time{} }},
	{"dated next year", Unknown, func(e *evaluation) { e.oldest, e.archived.uploaded = noon.AddDate(1, 0, 0), noon.AddDate(0, 0, -1) }},
	{"a leader that shows no agent", Unknown, func(e *evaluation) { e.agent.present = false }},
	{"a transaction that no coordinator knows", Hanging, func(e *evaluation) { e.open(time.Minute, cluster.Finished, 9000) }},
	{"a transaction that has been open for long", Hanging, func(e *evaluation) { e.open(time.Hour, cluster.Unanswered, 9000) }},
	{"a transaction that the leader has forgotten", Hanging, func(e *evaluation) {
		e.open(time.Minute, cluster.Finished, 10_000)
		e.archived.End = 10_000
	}},
	{"a transaction that later uploads have not ended", Hanging, func(e *evaluation) {
		e.open(25*time.Hour, cluster.Unanswered, 10_000)
		e.archived.newest = e.archived.uploaded.UnixMilli()
	}},
	{"a transaction past its own time-out", Hanging, func(e *evaluation) { e.open(time.Hour, cluster.Overdue, 9000) }},
	{"no word on a transaction", Unknown, func(e *evaluation) { e.open(time.Minute, cluster.Ongoing, 9000); e.stability = nil }},
	{"a short delete.retention.ms", AtRisk, func(e *evaluation) {
		e.configs.Compacts, e.configs.TombstoneMs, e.oldest = true, 3*3_600_000, noon.Add(-2*time.Hour)
	}},
	{"missing deletions", Lost, func(e *evaluation) { e.archived.missingDeletions = []manifest.Range{{First: 10, End: 20}} }},
}

func TestEachFaultIsNamed(t *testing.T) {
	for _, fault := range faults {
		e := sound()
		fault.apply(e)
		p := e.verdict()
		require.Equal(t, fault.state, p.State, fault.name)
		require.False(t, p.Safe, fault.name)
		require.NotEmpty(t, p.Reason, fault.name)
	}
}

func TestTheAdviceOnATransactionFitsTheEvidence(t *testing.T) {
	e := sound()
	e.open(time.Hour, cluster.Unanswered, 9000)
	require.Contains(t, e.verdict().Reason, "find-hanging first")

	e.archived.End, e.stability = 10_000, &cluster.StableOffsets{Stable: 10_000, LogStart: 9500, HighWatermark: 10_000}
	require.Equal(t, Hanging, e.verdict().State)
	require.Regexp(t, "Describe on all transactional ids.*sediment trim", e.verdict().Reason)
}

func TestAcceptingLossHidesNoOtherFault(t *testing.T) {
	for _, fault := range faults {
		e := sound()
		e.AcceptLost, e.archived.gaps = true, []manifest.Range{{First: 10, End: 20}}
		fault.apply(e)
		require.Equal(t, fault.state == Lost, e.verdict().Safe, fault.name)
	}
}

func TestMargins(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*evaluation)
		margin *time.Duration
	}{
		"at the cut":            {func(*evaluation) {}, new(350 * time.Minute)},
		"as it is":              {func(e *evaluation) { e.Cut = 0 }, new(7*24*time.Hour - 10*time.Minute)},
		"a cut lengthens none":  {func(e *evaluation) { e.configs.Ms = time.Hour.Milliseconds() }, new(50 * time.Minute)},
		"a cut limits all":      {func(e *evaluation) { e.configs.Ms = -1 }, new(350 * time.Minute)},
		"unlimited":             {func(e *evaluation) { e.configs.Ms, e.Cut = -1, 0 }, nil},
		"the largest retention": {func(e *evaluation) { e.configs.Ms, e.configs.Bytes, e.Cut = 1<<63-1, 1<<63-1, 0 }, nil},
		"only compacted":        {func(e *evaluation) { e.configs = compactedFor(time.Hour) }, new(time.Hour)},
		"tombstones for ever":   {func(e *evaluation) { e.configs = compactedFor(noLimit) }, nil},
		"a live transaction":    {func(e *evaluation) { e.open(time.Minute, cluster.Ongoing, 9000) }, new(350 * time.Minute)},
		"a marker that waits":   {func(e *evaluation) { e.open(time.Hour, cluster.Finished, 10_000) }, new(350 * time.Minute)},
		"compacted, and due an upload": {func(e *evaluation) {
			e.configs, e.oldest = compactedFor(time.Minute), noon.Add(-59*time.Minute)
		}, new(time.Minute)},
		"compacted, and behind": {func(e *evaluation) {
			e.configs, e.oldest = compactedFor(24*time.Hour), noon.Add(-2*time.Hour)
		}, new(22 * time.Hour)},
		"a long transaction": {func(e *evaluation) {
			e.open(48*time.Hour, cluster.Ongoing, 9000)
			e.archived.newest = e.archived.uploaded.UnixMilli()
		}, new(350 * time.Minute)},
		"a long one has just committed": {func(e *evaluation) {
			e.open(time.Hour, cluster.Finished, 10_000)
			e.archived.newest = e.archived.uploaded.UnixMilli()
		}, new(350 * time.Minute)},
		"compacted, and just begun": {func(e *evaluation) {
			e.configs, e.oldest, e.archived.firstUpload = compactedFor(time.Hour), noon.AddDate(-1, 0, 0), noon.Add(-10*time.Minute)
		}, new(50 * time.Minute)},
		"by size":               {func(e *evaluation) { e.configs.Bytes = 360_000 }, new(50 * time.Minute)},
		"idle for a year":       {func(e *evaluation) { e.archived.End, e.oldest, e.now = 10_000, time.Time{}, noon.AddDate(1, 0, 0) }, new(6 * time.Hour)},
		"a clean election":      {func(e *evaluation) { e.elect(&cluster.EpochEndOffset{Epoch: 3, End: 9400}) }, new(350 * time.Minute)},
		"a gap under the floor": {func(e *evaluation) { e.archived.floor, e.archived.gaps = 20, []manifest.Range{{First: 10, End: 20}} }, new(350 * time.Minute)},
	} {
		e := sound()
		c.change(e)
		p := e.verdict()
		require.Equal(t, Covered, p.State, name)
		require.True(t, p.Safe, name)
		require.Equal(t, c.margin, p.Margin, name)
	}
}

func TestAShorterRetentionIsNeverSafer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		minutes := func(label string) time.Duration {
			return time.Duration(rapid.IntRange(1, 2000).Draw(t, label)) * time.Minute
		}
		e := sound()
		e.configs.Ms, e.oldest, e.Cut = minutes("own").Milliseconds(), noon.Add(-minutes("age")), minutes("cut")
		e.rule.Upload = rapid.Bool().Draw(t, "upload")
		e.policy.Retention = rapid.SampledFrom([]manifest.Retention{manifest.Forever, manifest.FollowTopic}).Draw(t, "policy")
		if p := e.verdict(); p.Safe {
			require.True(t, p.State == LeftOut || *p.Margin > 0)
			e.Cut += minutes("more")
			require.True(t, e.verdict().Safe)
		}
	})
}
