package coverage

import (
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// judgment is a partition's facts, and what they are judged by.
type judgment struct {
	*facts
	Options
	// attended means that the leader is known to have had an agent since it took the lead of something.
	attended bool
	now      time.Time
}

// finding is a state and its reason. The zero one finds nothing wrong.
type finding struct {
	state  State
	reason string
}

func judge(f *facts, o Options, attended bool, now time.Time) Partition {
	j := judgment{f, o, attended, now}
	p := Partition{Partition: f.Partition, Leader: f.leader, State: Covered, Safe: true}
	j.measure(&p)
	// Each check relies on those before it having found nothing.
	for _, check := range []func() finding{
		j.checkRule, j.checkAnswers, j.checkAgent, j.checkLineage, j.checkWhole, j.checkConfigs,
		j.checkTransaction, j.checkTime, j.checkTombstones, j.checkSize, j.checkPolicy, j.checkKnown,
		j.checkLost, j.checkDeletions,
	} {
		if found := check(); found.state != "" {
			p.State, p.Reason, p.Safe = found.state, found.reason, j.accepts(found.state)
			break
		}
	}
	return p
}

func (j judgment) accepts(state State) bool {
	uncut := j.Cut == 0 || j.position != nil && j.keeping.Err == nil && !j.cuts()
	return state == Lost && j.AcceptLost || state == LeftOut && (j.AcceptLeftOut || uncut)
}

func (j judgment) measure(p *Partition) {
	if j.archived != nil {
		p.Archive, p.Missing = &j.archived.Range, j.missing()
		p.MissingDeletions = j.archived.missingDeletions
		if open := j.archived.open; open != nil {
			p.Stable = &open.First
		}
	}
	if j.position == nil {
		return
	}
	p.Broker = &manifest.Range{First: j.position.LogStart, End: j.position.HighWatermark}
	if !j.rule.Upload || j.unknown != nil {
		return
	}
	p.LagOffsets, p.Margin = new(j.waiting().Len()), j.margin()
	if age, known := j.age(); known {
		p.LagAge = &age
	}
}

func (j judgment) checkRule() finding {
	switch {
	case j.rule.Upload:
		return finding{}
	case j.accepts(LeftOut):
		return finding{LeftOut, "A rule says upload: false."}
	}
	return finding{LeftOut, "A rule says upload: false, so a cut would delete the only copy. Archive the topic, or pass --accept left-out."}
}

func (j judgment) checkAnswers() finding {
	switch {
	case j.leader < 0:
		return finding{Offline, "It has no leader, so nothing tells what it holds. Bring a replica back."}
	case j.unknown != nil:
		return finding{Unknown, j.unknown.Error()}
	}
	return finding{}
}

func (j judgment) checkAgent() finding {
	if j.archived == nil || j.policy == (manifest.Policy{}) {
		return finding{NoAgent, fmt.Sprintf(
			"No agent has taken it up. Start one beside broker %d; if a rule leaves the topic out, pass the agents' --config.", j.leader)}
	}
	// Records with old timestamps look as if they had waited, unless an upload was recent.
	patience := j.patience()
	if age, known := j.age(); known && age > patience && j.now.Sub(j.archived.uploaded) > patience {
		return finding{NoAgent, fmt.Sprintf(
			"Records have waited longer than max_upload_interval. Check the agent of broker %d with sediment status.", j.leader)}
	}
	return finding{}
}

// patience is the longest that a working agent leaves a record waiting.
func (j judgment) patience() time.Duration {
	interval := min(j.rule.MaxUploadInterval, endless/2)
	return interval + max(interval/4, 30*time.Second)
}

func (j judgment) checkLineage() finding {
	a, l := j.archived, j.lineage
	switch {
	case max(a.leaderEpoch, a.endEpoch) > j.position.LeaderEpoch:
		return finding{Diverged, "The archive has a later leader epoch than the cluster, which was put back to an earlier state. Choose a new --cluster."}
	// A replica that copied a compacted log may never have seen an epoch.
	case a.End > j.position.HighWatermark, l != nil && (l.End < a.End || l.Epoch != a.endEpoch && !j.keeping.Compacts):
		return finding{Diverged, fmt.Sprintf(
			"The archive ends in records that the leader lacks, as after an unclean election. The agent of broker %d has yet to set them aside.", j.leader)}
	case l == nil && j.lineageInDoubt():
		return finding{Unknown, fmt.Sprintf("Broker %d did not say whether its log continues the archive; try again.", j.leader)}
	}
	return finding{}
}

func (j judgment) checkWhole() finding {
	switch {
	case j.archived.End < j.position.LogStart:
		return finding{Incomplete, fmt.Sprintf(
			"Kafka has deleted records past the archive's end. They are lost unless the agent of broker %d holds them: do not restart it.", j.leader)}
	case slices.ContainsFunc(j.missing(), func(r manifest.Range) bool { return r.End > j.position.LogStart }):
		return finding{Incomplete, "Kafka still has older offsets that the archive lacks. Run sediment backfill on a replica."}
	}
	return finding{}
}

func (j judgment) checkLost() finding {
	switch {
	case len(j.missing()) == 0:
		return finding{}
	case j.AcceptLost:
		return finding{Lost, "The archive has a gap, and Kafka no longer has those offsets."}
	}
	return finding{Lost, "The archive has a gap, and Kafka no longer has those offsets. Backfill them from a copy of a replica, or pass --accept lost."}
}
