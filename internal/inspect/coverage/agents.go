package coverage

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/heartbeat"
)

func (c *collector) readHeartbeats(ctx context.Context) (err error) {
	if c.archive != nil {
		c.agents, err = heartbeat.Load(ctx, c.archive)
	}
	return err
}

// outdatedAfter is how long after its last heartbeat an agent can seem to have uploaded. Uploads
// go by the host's clock, which doctor lets be five minutes from the store's.
const outdatedAfter = heartbeat.SilentAfter + 5*time.Minute

// dropOutdatedHeartbeats forgets a stopped or silent heartbeat if the broker's agent has gone on
// uploading since, as one does that was put back to a release that writes none.
func (c *collector) dropOutdatedHeartbeats() {
	for _, f := range c.partitions {
		beat := c.agents.ByNode[f.leader].Beat
		if beat == nil || c.agents.State(f.leader).Running() || !f.hasCurrentAgent() {
			continue
		}
		if f.archived.followed.After(beat.Time.Add(outdatedAfter)) {
			delete(c.agents.ByNode, f.leader)
		}
	}
}

// agentInfo is what shows whether a broker has an agent.
type agentInfo struct {
	// present means that the broker has a fresh heartbeat, or has had an agent since it took the lead of something.
	present bool
	running bool
	// gone, unless it is "", says how its heartbeat shows that the agent does not run.
	gone string
}

// agentOf takes a missing heartbeat for no evidence, since agents of earlier releases write none.
func agentOf(agents heartbeat.Agents, node int32, hasUploaded bool) agentInfo {
	state := agents.State(node)
	agent := agentInfo{present: hasUploaded || state.Running(), running: state.Running()}
	if state != heartbeat.Stopped && state != heartbeat.Silent {
		return agent
	}
	last := agents.ByNode[node].Beat.Time.UTC().Format(time.RFC3339)
	agent.gone = fmt.Sprintf("The agent of broker %d stopped at %s. Start it.", node, last)
	if state == heartbeat.Silent {
		agent.gone = fmt.Sprintf("The agent of broker %d has written no heartbeat since %s. Start it if it is dead. "+
			"If it runs, do not restart it, since it may hold segments: check it with sediment status.", node, last)
	}
	return agent
}

// checkBrokers covers what no partition's state does. It returns the live brokers of whose agents nothing is known.
func (c *collector) checkBrokers(leading map[int32]bool) (idle []int32) {
	for _, id := range slices.Sorted(slices.Values(c.metadata.Brokers)) {
		switch agent := agentOf(c.agents, id, false); {
		case c.agents.ByNode[id].Unreadable != nil:
			c.addDoubt("The heartbeat of broker %d cannot be read: %v", id, c.agents.ByNode[id].Unreadable)
		case leading[id], agent.running:
		case agent.gone != "":
			c.addDoubt("%s: broker %d, which can take the lead of a partition at any time. %s", NoAgent, id, agent.gone)
		default:
			idle = append(idle, id)
		}
	}
	return idle
}
