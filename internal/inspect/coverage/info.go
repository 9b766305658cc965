package coverage

import (
	"math"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// partitionInfo is all that was learnt of one partition.
type partitionInfo struct {
	cluster.Partition
	leader   int32
	replicas int
	rule     Rule
	// unknown is why the archive or the leader gave no answer.
	unknown error

	policy manifest.Policy
	// held means that the topic or the whole archive is on hold.
	held bool
	// markedOffloaded means that, by the catalog, an agent has begun to offload the topic.
	markedOffloaded bool
	// archived is nil if there is no manifest.
	archived *archiveSummary

	// position is nil unless the leader answered, and configs is set with it.
	position *cluster.Position
	configs  cluster.Retention
	// localStart is where the leader's disk starts. It is 0 unless Kafka tiers the topic, and the leader has said.
	localStart int64
	// epochEnd is where the archive's last epoch ends in the leader's log, if that was asked and answered.
	epochEnd *cluster.EpochEndOffset
	// oldest is no later than the time from which Kafka counts the retention of
	// the first record past the archive's end. It is zero if that is unknown.
	oldest time.Time
	// coordination and stability are asked for, in that order, if the archive has an open transaction.
	coordination cluster.CoordinatorState
	stability    *cluster.StableOffsets

	// offload is nil unless a local retention applies, and both tiers answered.
	offload *Offload
}

// archiveSummary is what matters of a manifest. A large cluster's would not all fit in memory.
type archiveSummary struct {
	manifest.Range
	floor                 int64
	gaps                  []manifest.Range
	leaderEpoch, endEpoch int32
	// newest is the largest timestamp, or -1, and uploaded when the latest entry was copied.
	newest   int64
	uploaded time.Time
	// endErased means that the last entry has lost records, so the broker may have later ones than newest.
	endErased bool
	// followed is the time of the latest upload that another followed, with records written between
	// the two. An agent leaves such pairs. A backfill does not, since it copies what was there when it began.
	followed time.Time
	// The manifest's own entries are a sample of what was written lately.
	sampleBytes, sampleOffsets int64
	sampleSince                time.Time
	// firstUpload is when the first entry was copied, or zero if that is in a page.
	firstUpload      time.Time
	missingDeletions []manifest.Range
	// open is the transaction at which readers of committed records stop, or nil.
	open *manifest.OpenTransaction

	adopted manifest.Adopted
	sealed  bool
	// cloned is the offsets that last only as long as clonedFrom, and its own predecessors, keep them.
	cloned     manifest.Range
	clonedFrom manifest.TopicRef
}

func summarize(m *manifest.Manifest, gaps []manifest.Range) *archiveSummary {
	a := &archiveSummary{
		Range: manifest.Range{First: m.Start(), End: m.End}, floor: m.Floor, gaps: gaps,
		leaderEpoch: m.LeaderEpoch, endEpoch: m.EndEpoch, newest: m.Totals().MaxTimestamp,
	}
	for _, e := range m.Entries {
		if e.Kind != manifest.Data {
			continue
		}
		if len(m.Pages) == 0 && a.firstUpload.IsZero() {
			a.firstUpload = e.Uploaded
		}
		if written := time.UnixMilli(e.MaxTimestamp); written.After(a.uploaded) && !written.After(e.Uploaded) {
			a.followed = a.uploaded
		}
		if e.Uploaded.After(a.uploaded) {
			a.uploaded = e.Uploaded
		}
		a.endErased = e.Erased > 0
		if e.Erased > 0 && e.FirstTimestamp < 0 { // It shows neither when records were written nor how large they are.
			continue
		}
		if a.sampleOffsets == 0 && e.FirstTimestamp >= 0 {
			a.sampleSince = time.UnixMilli(e.FirstTimestamp)
		}
		a.sampleBytes, a.sampleOffsets = a.sampleBytes+e.Log.Size, a.sampleOffsets+e.Len()
	}
	return a
}

// searchTimes returns the timestamps from which to search for the first waiting record, the most exact first.
func (a *archiveSummary) searchTimes() []int64 {
	if a == nil {
		return []int64{0}
	}
	times := []int64{a.newest + 1, max(a.newest, 0), 0}
	if a.endErased {
		return append([]int64{max(a.uploaded.UnixMilli(), times[0])}, times...)
	}
	return times
}

// unarchived returns the offsets that the broker has and that lie past the archive's end.
func (f *partitionInfo) unarchived() manifest.Range {
	r := manifest.Range{First: f.position.LogStart, End: f.position.HighWatermark}
	if f.archived != nil {
		r.First = max(r.First, f.archived.End)
	}
	return r
}

// missing returns the offsets below the archive's end that it lacks, and did not remove.
func (f *partitionInfo) missing() (ranges []manifest.Range) {
	a := f.archived
	add := func(r manifest.Range) {
		r.First = max(r.First, a.floor)
		if r.Len() > 0 {
			ranges = append(ranges, r)
		}
	}
	if f.position != nil {
		add(manifest.Range{First: f.position.LogStart, End: a.First})
	}
	for _, gap := range a.gaps {
		add(gap)
	}
	return ranges
}

// fetchable returns those of the missing offsets that the brokers still serve. They got
// their offsets below a joint from the archive, gaps and all.
func (f *partitionInfo) fetchable() []manifest.Range {
	return offsets.Within(f.missing(), manifest.Range{
		First: max(f.position.LogStart, f.archived.adopted.Offset), End: math.MaxInt64,
	})
}

// remoteOnly returns the offsets that the archive lacks, and that only Kafka's own tiered storage has.
func (f *partitionInfo) remoteOnly() []manifest.Range {
	lacking := []manifest.Range{f.unarchived()}
	if f.archived != nil {
		lacking = append(f.fetchable(), lacking...)
	}
	return offsets.Within(lacking, manifest.Range{End: f.localStart})
}

// hasCurrentAgent reports whether an agent has committed under the present leader.
func (f *partitionInfo) hasCurrentAgent() bool {
	return f.position != nil && f.archived != nil && f.archived.leaderEpoch == f.position.LeaderEpoch
}

// needsEpochCheck reports whether an election has come since the archive was last compared with its leader's log.
func (f *partitionInfo) needsEpochCheck() bool {
	a, epoch := f.archived, f.position.LeaderEpoch
	return a != nil && a.endEpoch != manifest.NoEpoch && a.endEpoch < epoch && a.leaderEpoch < epoch
}
