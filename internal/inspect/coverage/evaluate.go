package coverage

import (
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
)

// evaluation is what is known of a partition, and the options to evaluate it by.
type evaluation struct {
	*partitionInfo
	Options
	// agent is the leader's.
	agent agentInfo
	now   time.Time
	// tail is the adopted entries that the broker has too. Only an estimate of offloading reads them.
	tail []manifest.Entry
}

// finding is a state and its reason. The zero one finds nothing wrong.
type finding struct {
	state  State
	reason string
}

func evaluate(f *partitionInfo, o Options, agent agentInfo, now time.Time) Partition {
	e := evaluation{partitionInfo: f, Options: o, agent: agent, now: now}
	p := Partition{Partition: f.Partition, Leader: f.leader, State: Covered, Safe: true}
	e.fillNumbers(&p)
	p.Offloaded, p.Local, p.Offload = f.isOffloaded(), f.rule.Local, f.offload
	if why := f.whyNotOffloaded(); why != nil {
		p.NotOffloaded = why.Error()
	} else if f.rule.Local.IsSet() {
		p.NotServed = !cluster.RelayServes(f.Topic, f.configs.Compacts, f.rule.Read)
	}
	// Each check relies on those before it having found nothing.
	for _, check := range []func() finding{
		e.checkRule, e.checkReachable, e.checkRestore, e.checkAgent, e.checkDivergence, e.checkComplete, e.checkConfigs,
		e.checkTransaction, e.checkTime, e.checkTombstones, e.checkSize, e.checkPolicy, e.checkOffloading,
		e.checkKnown, e.checkLost, e.checkDeletions,
	} {
		if found := check(); found.state != "" {
			p.State, p.Reason, p.Safe = found.state, found.reason, e.accepts(found.state)
			break
		}
	}
	p.Fetchable = p.State == Incomplete && !e.archived.sealed && len(p.RemoteOnly)+len(e.fetchable()) > 0
	return p
}

func (e evaluation) accepts(state State) bool {
	unaffected := e.Cut == 0 || e.position != nil && e.configs.Err == nil && !e.shortensRetention()
	return state == Lost && e.AcceptLost || state == LeftOut && (e.AcceptLeftOut || unaffected)
}

func (e evaluation) fillNumbers(p *Partition) {
	if e.archived != nil {
		p.Archive, p.Missing = &e.archived.Range, e.missing()
		p.MissingDeletions, p.ClonedFrom = e.archived.missingDeletions, e.archived.clonedFrom
		if e.archived.adopted != (manifest.Adopted{}) {
			p.Joint = &e.archived.adopted.Offset
		}
		if open := e.archived.open; open != nil {
			p.Stable = &open.First
		}
	}
	if e.position == nil {
		return
	}
	p.Broker = &manifest.Range{First: e.position.LogStart, End: e.position.HighWatermark}
	if !e.rule.Upload || e.unknown != nil {
		return
	}
	p.LagOffsets, p.Margin = new(e.unarchived().Len()), e.margin()
	if age, known := e.age(); known {
		p.LagAge = &age
	}
	p.RemoteOnly = e.remoteOnly()
}

func (e evaluation) checkRule() finding {
	switch {
	case e.rule.Upload:
		return finding{}
	case e.accepts(LeftOut):
		return finding{LeftOut, "A rule says upload: false."}
	}
	return finding{LeftOut, "A rule says upload: false, so a cut would delete the only copy. " +
		"Archive the topic, or pass --accept left-out."}
}

func (e evaluation) checkReachable() finding {
	switch {
	case e.leader < 0:
		return finding{Offline, "It has no leader, so nothing tells what it holds. Bring a replica back."}
	case e.unknown != nil:
		return finding{Unknown, e.unknown.Error()}
	}
	return finding{}
}

func (e evaluation) checkAgent() finding {
	switch isTaken := e.archived != nil && e.policy != (manifest.Policy{}); {
	case e.agent.gone != "":
		return finding{NoAgent, e.agent.gone}
	case !isTaken && e.agent.running:
		return finding{NoAgent, fmt.Sprintf(
			"The agent of broker %d runs, and has not taken it up. Check that agent with sediment status; "+
				"if a rule leaves the topic out, pass the agents' --config.", e.leader)}
	case !isTaken:
		return finding{NoAgent, fmt.Sprintf(
			"No agent has taken it up. Start one beside broker %d; "+
				"if a rule leaves the topic out, pass the agents' --config.", e.leader)}
	}
	// Records with old timestamps look as if they had waited, unless an upload was recent.
	maxUploadDelay := e.maxUploadDelay()
	if age, known := e.age(); known && age > maxUploadDelay && e.now.Sub(e.archived.uploaded) > maxUploadDelay {
		return finding{NoAgent, fmt.Sprintf(
			"Records have waited longer than max_upload_interval. "+
				"Check the agent of broker %d with sediment status.", e.leader)}
	}
	return finding{}
}

// maxUploadDelay is the longest that a working agent leaves a record waiting.
func (e evaluation) maxUploadDelay() time.Duration {
	interval := min(e.rule.MaxUploadInterval, noLimit/2)
	return interval + max(interval/4, 30*time.Second)
}

func (e evaluation) checkDivergence() finding {
	a, l := e.archived, e.epochEnd
	switch {
	case max(a.leaderEpoch, a.endEpoch) > e.position.LeaderEpoch:
		return finding{Diverged, "The archive has a later leader epoch than the cluster, " +
			"which was put back to an earlier state. Choose a new --cluster."}
	// A replica that copied a compacted log may never have seen an epoch.
	case a.End > e.position.HighWatermark, l != nil && (l.End < a.End || l.Epoch != a.endEpoch && !e.configs.Compacts):
		return finding{Diverged, fmt.Sprintf(
			"The archive ends in records that the leader lacks, as after an unclean election. "+
				"The agent of broker %d has yet to set them aside.", e.leader)}
	case l == nil && e.needsEpochCheck():
		return finding{Unknown, fmt.Sprintf(
			"Broker %d did not say whether its log continues the archive; try again.", e.leader)}
	}
	return finding{}
}

func (e evaluation) checkComplete() finding {
	switch {
	case e.archived.End < e.position.LogStart:
		return finding{Incomplete, fmt.Sprintf(
			"Kafka has deleted records past the archive's end. "+
				"They are lost unless the agent of broker %d holds them: do not restart it.", e.leader)}
	case len(e.remoteOnly()) > 0:
		return finding{Incomplete, "The archive lacks offsets that only Kafka's own tiered storage has, " +
			"where no agent can read them. Run sediment backfill --from-brokers before retention.ms removes them."}
	case len(e.fetchable()) > 0:
		return finding{Incomplete, "Kafka still has older offsets that the archive lacks. " +
			"Run sediment backfill --from-brokers, or if the leader's copy is damaged, sediment backfill on another replica."}
	}
	return finding{}
}

func (e evaluation) checkLost() finding {
	switch {
	case len(e.missing()) == 0:
		return finding{}
	case e.AcceptLost:
		return finding{Lost, "The archive has a gap, and Kafka no longer has those offsets."}
	case e.missing()[0].First < e.archived.adopted.Offset:
		return finding{Lost, "The adopted history has a gap, which no backfill can fill. Pass --accept lost."}
	}
	return finding{Lost, "The archive has a gap, and Kafka no longer has those offsets. " +
		"Backfill them from a copy of a replica, or pass --accept lost."}
}
