package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// state is spelled as Kafka's tools print it.
type state string

const (
	empty      state = "Empty"
	preparing  state = "PreparingRebalance"
	completing state = "CompletingRebalance"
	stable     state = "Stable"
	dead       state = "Dead"
)

// group is guarded by its coordinator's lock.
type group struct {
	id         string
	state      state
	generation int32
	// protocolType is the protocol type, such as "consumer", and protocol the assignor.
	protocolType, protocol string
	leader                 string
	members                []*member
	// deadline ends the present step of a rebalance.
	deadline time.Time
	bytes    int
}

// findMember finds a member by its instance, if it names one, and else by id.
func (g *group) findMember(id string, instance *string) (m *member, code int16) {
	i := slices.IndexFunc(g.members, func(m *member) bool {
		if instance != nil {
			return m.instance != nil && *m.instance == *instance
		}
		return m.id == id
	})
	switch {
	case i < 0:
		return nil, kerr.UnknownMemberID.Code
	case g.members[i].id != id:
		return g.members[i], kerr.FencedInstanceID.Code
	}
	return g.members[i], 0
}

// checkAndTouch checks that a member belongs to this generation, and extends its session.
func (g *group) checkAndTouch(id string, instance *string, generation int32) (m *member, code int16) {
	m, code = g.findMember(id, instance)
	if code != 0 {
		return nil, code
	}
	if generation != g.generation {
		return nil, kerr.IllegalGeneration.Code
	}
	m.touch()
	return m, 0
}

// rebalance asks all members to join, and goes on at once if they have.
func (g *group) rebalance() {
	if g.state != preparing {
		g.enter(preparing)
		for _, m := range g.members {
			m.answerSync(kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code})
		}
	}
	if !slices.ContainsFunc(g.members, func(m *member) bool { return m.joining == nil }) {
		g.startGeneration()
	}
}

func (g *group) enter(s state) {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalance)
	}
	g.state, g.deadline = s, time.Now().Add(longest)
}

// startGeneration answers those who have joined. The oldest of them leads.
func (g *group) startGeneration() {
	first := slices.IndexFunc(g.members, func(m *member) bool { return m.joining != nil })
	if first < 0 {
		return
	}
	g.generation++
	g.leader, g.protocol = g.members[first].id, g.selectProtocol()
	g.enter(completing)
	for _, m := range g.members {
		m.assignment = nil
		m.answerJoin(g.joinResponse(m))
	}
}

func (g *group) joinResponse(m *member) kmsg.JoinGroupResponse {
	resp := kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: new(g.protocol), LeaderID: g.leader,
		MemberID: m.id,
	}
	if m.id != g.leader {
		return resp
	}
	for _, m := range g.members {
		metadata, _ := m.subscription(g.protocol)
		resp.Members = append(resp.Members,
			kmsg.JoinGroupResponseMember{MemberID: m.id, InstanceID: m.instance, ProtocolMetadata: metadata})
	}
	return resp
}

// selectProtocol returns the protocol that most members prefer, of those that all support.
func (g *group) selectProtocol() (winner string) {
	votes, most := map[string]int{}, 0
	shared := g.supportedByOthers(nil)
	for _, m := range g.members {
		i := slices.IndexFunc(m.protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return shared(p.Name) })
		name := m.protocols[i].Name // nobody is admitted without one
		votes[name]++
		if votes[name] > most {
			winner, most = name, votes[name]
		}
	}
	return winner
}

// supportedByOthers returns a test of whether all members but one support a protocol.
func (g *group) supportedByOthers(except *member) func(protocol string) bool {
	known := map[string]bool{}
	return func(protocol string) bool {
		if _, ok := known[protocol]; !ok {
			known[protocol] = !slices.ContainsFunc(g.members, func(m *member) bool {
				_, supported := m.subscription(protocol)
				return m != except && !supported
			})
		}
		return known[protocol]
	}
}

// remove takes members out, and has the others share their partitions.
func (g *group) remove(gone func(*member) bool) (removed bool) {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !gone(m) {
			return false
		}
		m.failWaiting(kerr.UnknownMemberID.Code)
		removed = true
		return true
	})
	if removed {
		g.rebalance()
	}
	return removed
}

// expire drops members that are silent, or that hold up a rebalance. Like Kafka,
// it lets a static member miss a join for as long as its session lasts.
func (g *group) expire(now time.Time) (changed bool) {
	step, late := g.state, g.state != stable && now.After(g.deadline)
	changed = g.remove(func(m *member) bool {
		holdsUp := late && (step == completing || m.instance == nil)
		return !m.waiting() && (holdsUp || now.After(m.expires))
	})
	if late && step == preparing && g.state == preparing {
		g.startGeneration()
	}
	return changed || late
}
