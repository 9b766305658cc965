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
func sound() *judgment {
	return &judgment{
		facts: &facts{
			leader: 1, rule: Rule{Upload: true, MaxUploadInterval: time.Hour}, policy: manifest.Policy{Retention: manifest.Forever},
			archived: &archived{
				Range: manifest.Range{End: 9400}, leaderEpoch: 3, endEpoch: 3, uploaded: noon.Add(-10 * time.Minute),
				sampleBytes: 940_000, sampleOffsets: 9400, sampleSince: noon.Add(-10_000 * time.Second),
			},
			position: &cluster.Position{LeaderEpoch: 3, LogStart: 5000, HighWatermark: 10_000},
			keeping:  cluster.Keeping{Deletes: true, Ms: (7 * 24 * time.Hour).Milliseconds(), Bytes: -1},
			oldest:   noon.Add(-10 * time.Minute),
		},
		Options: Options{Cut: 6 * time.Hour}, attended: true, now: noon,
	}
}

func (j *judgment) verdict() Partition { return judge(j.facts, j.Options, j.attended, j.now) }

func (j *judgment) elect(reply *cluster.EpochReply) { j.position.LeaderEpoch, j.lineage = 4, reply }

// open leaves a transaction open in the archive from offset 9000.
func (j *judgment) open(age time.Duration, coordination cluster.Coordination, leadersStable int64) {
	j.archived.open = &manifest.OpenTransaction{Producer: 7, First: 9000, Since: noon.Add(-age)}
	j.coordination, j.stability = coordination, &cluster.Stability{Stable: leadersStable, LogStart: 5000, HighWatermark: 10_000}
}

func compactedFor(kept time.Duration) cluster.Keeping {
	return cluster.Keeping{Compacts: true, Ms: 1, Bytes: 1, TombstoneMs: kept.Milliseconds()}
}

// faults each make a sound partition unsafe.
var faults = []struct {
	name  string
	state State
	apply func(*judgment)
}{
	{"left out", LeftOut, func(j *judgment) { j.rule.Upload = false }},
	{"no leader", Offline, func(j *judgment) { j.leader = -1 }},
	{"no answer", Unknown, func(j *judgment) { j.unknown = errors.New("timed out") }},
	{"only backfilled", NoAgent, func(j *judgment) { j.policy = manifest.Policy{} }},
	{"stalled", NoAgent, func(j *judgment) { j.now = noon.Add(70 * time.Minute) }},
	{"rewound", Diverged, func(j *judgment) { j.archived.leaderEpoch = 9 }},
	{"ahead of the leader", Diverged, func(j *judgment) { j.position.HighWatermark = 9000 }},
	{"overwritten and overtaken", Diverged, func(j *judgment) { j.elect(&cluster.EpochReply{Epoch: 3, End: 9000}) }},
	{"an epoch that the leader never had", Diverged, func(j *judgment) { j.elect(&cluster.EpochReply{Epoch: 2, End: 9900}) }},
	{"lineage unanswered", Unknown, func(j *judgment) { j.elect(nil) }},
	{"deleted past the end", Incomplete, func(j *judgment) { j.position.LogStart = 9401 }},
	{"starts after the log", Incomplete, func(j *judgment) { j.archived.First = 5001 }},
	{"a gap that Kafka has", Incomplete, func(j *judgment) { j.archived.gaps = []manifest.Range{{First: 4000, End: 5001}} }},
	{"a gap for good", Lost, func(j *judgment) { j.archived.gaps = []manifest.Range{{First: 4000, End: 5000}} }},
	{"no configs", Unknown, func(j *judgment) { j.keeping.Err = errors.New("denied") }},
	{"far behind", AtRisk, func(j *judgment) { j.oldest = noon.Add(-4 * time.Hour) }},
	{"a short retention of its own", AtRisk, func(j *judgment) { j.keeping.Ms = (59 * time.Minute).Milliseconds() }},
	{"a small retention.bytes", AtRisk, func(j *judgment) { j.keeping.Bytes = 100_000 }},
	{"retention.bytes and no sample", Unknown, func(j *judgment) { j.keeping.Bytes, j.archived.sampleOffsets = 1<<40, 0 }},
	{"follows the topic", Shortened, func(j *judgment) { j.policy.Retention = manifest.FollowTopic }},
	{"expired sooner than Kafka", Shortened, func(j *judgment) { j.archived.First, j.archived.floor = 6000, 6000 }},
	{"no timestamps", Unknown, func(j *judgment) { j.oldest = time.Time{} }},
	{"dated next year", Unknown, func(j *judgment) { j.oldest, j.archived.uploaded = noon.AddDate(1, 0, 0), noon.AddDate(0, 0, -1) }},
	{"a leader that shows no agent", Unknown, func(j *judgment) { j.attended = false }},
	{"a transaction that no coordinator knows", Hanging, func(j *judgment) { j.open(time.Minute, cluster.Finished, 9000) }},
	{"a transaction that has been open for long", Hanging, func(j *judgment) { j.open(time.Hour, cluster.Unanswered, 9000) }},
	{"a transaction that the leader has forgotten", Hanging, func(j *judgment) {
		j.open(time.Minute, cluster.Finished, 10_000)
		j.archived.End = 10_000
	}},
	{"a transaction that later uploads have not ended", Hanging, func(j *judgment) {
		j.open(25*time.Hour, cluster.Unanswered, 10_000)
		j.archived.newest = j.archived.uploaded.UnixMilli()
	}},
	{"a transaction past its own time-out", Hanging, func(j *judgment) { j.open(time.Hour, cluster.Overdue, 9000) }},
	{"no word on a transaction", Unknown, func(j *judgment) { j.open(time.Minute, cluster.Ongoing, 9000); j.stability = nil }},
	{"a short delete.retention.ms", AtRisk, func(j *judgment) {
		j.keeping.Compacts, j.keeping.TombstoneMs, j.oldest = true, 3*3_600_000, noon.Add(-2*time.Hour)
	}},
	{"missing deletions", Lost, func(j *judgment) { j.archived.missingDeletions = []manifest.Range{{First: 10, End: 20}} }},
}

func TestEachFaultIsNamed(t *testing.T) {
	for _, fault := range faults {
		j := sound()
		fault.apply(j)
		p := j.verdict()
		require.Equal(t, fault.state, p.State, fault.name)
		require.False(t, p.Safe, fault.name)
		require.NotEmpty(t, p.Reason, fault.name)
	}
}

func TestTheAdviceOnATransactionFitsTheEvidence(t *testing.T) {
	j := sound()
	j.open(time.Hour, cluster.Unanswered, 9000)
	require.Contains(t, j.verdict().Reason, "find-hanging first")

	j.archived.End, j.stability = 10_000, &cluster.Stability{Stable: 10_000, LogStart: 9500, HighWatermark: 10_000}
	require.Equal(t, Hanging, j.verdict().State)
	require.Regexp(t, "Describe on all transactional ids.*sediment trim", j.verdict().Reason)
}

func TestAcceptingLossHidesNoOtherFault(t *testing.T) {
	for _, fault := range faults {
		j := sound()
		j.AcceptLost, j.archived.gaps = true, []manifest.Range{{First: 10, End: 20}}
		fault.apply(j)
		require.Equal(t, fault.state == Lost, j.verdict().Safe, fault.name)
	}
}

func TestMargins(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*judgment)
		margin *time.Duration
	}{
		"at the cut":            {func(*judgment) {}, new(350 * time.Minute)},
		"as it is":              {func(j *judgment) { j.Cut = 0 }, new(7*24*time.Hour - 10*time.Minute)},
		"a cut lengthens none":  {func(j *judgment) { j.keeping.Ms = time.Hour.Milliseconds() }, new(50 * time.Minute)},
		"a cut limits all":      {func(j *judgment) { j.keeping.Ms = -1 }, new(350 * time.Minute)},
		"unlimited":             {func(j *judgment) { j.keeping.Ms, j.Cut = -1, 0 }, nil},
		"the largest retention": {func(j *judgment) { j.keeping.Ms, j.keeping.Bytes, j.Cut = 1<<63-1, 1<<63-1, 0 }, nil},
		"only compacted":        {func(j *judgment) { j.keeping = compactedFor(time.Hour) }, new(time.Hour)},
		"tombstones for ever":   {func(j *judgment) { j.keeping = compactedFor(endless) }, nil},
		"a live transaction":    {func(j *judgment) { j.open(time.Minute, cluster.Ongoing, 9000) }, new(350 * time.Minute)},
		"a marker that waits":   {func(j *judgment) { j.open(time.Hour, cluster.Finished, 10_000) }, new(350 * time.Minute)},
		"compacted, and due an upload": {func(j *judgment) {
			j.keeping, j.oldest = compactedFor(time.Minute), noon.Add(-59*time.Minute)
		}, new(time.Minute)},
		"compacted, and behind": {func(j *judgment) {
			j.keeping, j.oldest = compactedFor(24*time.Hour), noon.Add(-2*time.Hour)
		}, new(22 * time.Hour)},
		"a long transaction": {func(j *judgment) {
			j.open(48*time.Hour, cluster.Ongoing, 9000)
			j.archived.newest = j.archived.uploaded.UnixMilli()
		}, new(350 * time.Minute)},
		"a long one has just committed": {func(j *judgment) {
			j.open(time.Hour, cluster.Finished, 10_000)
			j.archived.newest = j.archived.uploaded.UnixMilli()
		}, new(350 * time.Minute)},
		"compacted, and just begun": {func(j *judgment) {
			j.keeping, j.oldest, j.archived.firstUpload = compactedFor(time.Hour), noon.AddDate(-1, 0, 0), noon.Add(-10*time.Minute)
		}, new(50 * time.Minute)},
		"by size":               {func(j *judgment) { j.keeping.Bytes = 360_000 }, new(50 * time.Minute)},
		"idle for a year":       {func(j *judgment) { j.archived.End, j.oldest, j.now = 10_000, time.Time{}, noon.AddDate(1, 0, 0) }, new(6 * time.Hour)},
		"a clean election":      {func(j *judgment) { j.elect(&cluster.EpochReply{Epoch: 3, End: 9400}) }, new(350 * time.Minute)},
		"a gap under the floor": {func(j *judgment) { j.archived.floor, j.archived.gaps = 20, []manifest.Range{{First: 10, End: 20}} }, new(350 * time.Minute)},
	} {
		j := sound()
		c.change(j)
		p := j.verdict()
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
		j := sound()
		j.keeping.Ms, j.oldest, j.Cut = minutes("own").Milliseconds(), noon.Add(-minutes("age")), minutes("cut")
		j.rule.Upload = rapid.Bool().Draw(t, "upload")
		j.policy.Retention = rapid.SampledFrom([]manifest.Retention{manifest.Forever, manifest.FollowTopic}).Draw(t, "policy")
		if p := j.verdict(); p.Safe {
			require.True(t, p.State == LeftOut || *p.Margin > 0)
			j.Cut += minutes("more")
			require.True(t, j.verdict().Safe)
		}
	})
}
