package coverage

import (
	"fmt"

	"github.com/sediment-kafka/sediment/manifest"
)

func (e evaluation) checkConfigs() finding {
	if e.configs.Err != nil {
		return finding{Unknown, fmt.Sprintf(
			"The topic's retention cannot be read, which takes DescribeConfigs: %v", e.configs.Err)}
	}
	return finding{}
}

func (e evaluation) checkTime() finding {
	switch age, known := e.age(); {
	case known && age > e.retention()/2:
		return finding{AtRisk, "Unarchived records have used more than half of the retention. " +
			"Let the agent catch up, lower max_upload_interval, or keep more."}
	case e.retention() < e.rule.MaxUploadInterval:
		return finding{AtRisk, "The retention is shorter than max_upload_interval. " +
			"Lower that, or if the agents' is lower, pass their --config."}
	}
	return finding{}
}

func (e evaluation) checkSize() finding {
	if lasts, used, known := e.bySize(); known && used > lasts/2 {
		return finding{AtRisk, "Unarchived records fill about half of retention.bytes, or more. " +
			"Let the agent catch up, lower segment.bytes, or keep more."}
	}
	return finding{}
}

// checkPolicy finds what a cut would take from both tiers.
func (e evaluation) checkPolicy() finding {
	switch {
	case !e.shortensRetention():
	case e.policy.Retention == manifest.FollowTopic:
		return finding{Shortened, "The archive's retention is topic, so a cut would shorten the archive too. " +
			"Give the agents a duration, or forever, first."}
	case e.archived.floor > e.position.LogStart:
		return finding{Shortened, "Kafka has older records than the archive's retention, or a trim, has left. " +
			"A cut would delete their only copy."}
	}
	return finding{}
}

// checkOffloading finds where the agents would not offload, or would take records from both tiers.
func (e evaluation) checkOffloading() finding {
	if !e.isOffloaded() {
		return finding{}
	}
	if err := e.rule.Local.CheckPolicy(e.policy); err != nil {
		return finding{Refused, fmt.Sprintf("The agents would not offload it: %v.", err)}
	}
	// Once offloading has begun, the floor passes the log start whenever a segment outlasts the archive's retention.
	if e.archived.floor > e.position.LogStart && !e.markedOffloaded {
		return finding{Shortened, "Kafka has older records than the archive's retention, or a trim, has left. " +
			"Offloading would delete their only copy if they are past that retention, and otherwise be blocked by them. " +
			"Turn it on only if they are not wanted."}
	}
	return finding{}
}

// checkKnown refuses a partition that looks covered only because something is unknown.
func (e evaluation) checkKnown() finding {
	_, dated := e.age()
	_, _, sized := e.bySize()
	switch {
	case !dated:
		return finding{Unknown, "The broker gives no timestamp for the unarchived records, so their age is unknown."}
	case e.oldest.Sub(e.now) > e.maxUploadDelay() && e.now.Sub(e.archived.uploaded) > e.maxUploadDelay():
		return finding{Unknown, "Records are dated in the future, which hides how long they have waited. " +
			"Ask again after the next upload."}
	case !sized:
		return finding{Unknown, "Nothing archived yet tells how fast retention.bytes fills. Ask again after the next upload."}
	case !e.agent.present && e.position.HighWatermark > 0:
		return finding{Unknown, fmt.Sprintf(
			"Nothing has been uploaded from broker %d since it took the lead, so it may have no agent. "+
				"Ask again after its next upload.", e.leader)}
	}
	return finding{}
}
