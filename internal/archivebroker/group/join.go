package group

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxProtocols = 32

// Join answers JoinGroup, once the group's other members have joined too.
func (c *Coordinator) Join(ctx context.Context, req *kmsg.JoinGroupRequest, client Client) *kmsg.JoinGroupResponse {
	m := newMember(req, client)
	answer := m.joining
	var refusal error
	c.update(req.Group, func(g *group) {
		old, code := g.check(req, m)
		if code == 0 {
			code, refusal = c.makeRoom(g, old, m)
		}
		if code != 0 {
			m.failWaiting(code)
			return
		}
		g.admit(req, old, m)
	})
	if refusal != nil {
		c.options.OnError(fmt.Errorf("refused a member of group %q: %w", req.Group, refusal))
	}
	select {
	case resp := <-answer:
		return &resp
	case <-ctx.Done():
		c.update(req.Group, func(g *group) { g.abandonJoin(m, req.MemberID == "" && m.instance == nil) })
		return new(joinError(kerr.CoordinatorNotAvailable.Code))
	}
}

// check returns the member whose place m takes, if there is one.
func (g *group) check(req *kmsg.JoinGroupRequest, m *member) (old *member, code int16) {
	switch {
	case !validID(req.Group):
		return nil, kerr.InvalidGroupID.Code
	case m.session < minSession || m.session > maxSession:
		return nil, kerr.InvalidSessionTimeout.Code
	case !validID(req.ProtocolType) || len(m.protocols) > maxProtocols ||
		g.state != empty && req.ProtocolType != g.protocolType:
		return nil, kerr.InconsistentGroupProtocol.Code
	}
	old, code = g.findMember(req.MemberID, req.InstanceID)
	if code != 0 && req.MemberID != "" {
		return nil, code
	}
	shared := g.supportedByOthers(old)
	if !slices.ContainsFunc(m.protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return shared(p.Name) }) {
		return nil, kerr.InconsistentGroupProtocol.Code
	}
	return old, 0
}

func (c *Coordinator) makeRoom(g *group, old, m *member) (code int16, _ error) {
	growth := m.size()
	if old != nil {
		growth -= old.size()
	}
	switch {
	case g.state == empty && len(c.groups) >= c.options.MaxGroups:
		return kerr.PolicyViolation.Code, fmt.Errorf("%w: %d groups have members", ErrLimit, len(c.groups))
	case old == nil && len(g.members) >= maxMembers:
		return kerr.GroupMaxSizeReached.Code, fmt.Errorf("%w: it has %d members", ErrLimit, maxMembers)
	case c.bytes+growth > maxMemberBytes:
		return kerr.PolicyViolation.Code, errMemberBytes()
	}
	return 0, nil
}

func errMemberBytes() error {
	return fmt.Errorf("%w: subscriptions and assignments take %d MiB", ErrLimit, maxMemberBytes>>20)
}

func (g *group) admit(req *kmsg.JoinGroupRequest, old, m *member) {
	if old == nil {
		g.protocolType, g.members = req.ProtocolType, append(g.members, m)
		g.rebalance()
		return
	}
	g.members[slices.Index(g.members, old)], m.assignment = m, old.assignment
	if m.id != old.id {
		g.replaceStaticMember(old, m, req.Version)
		return
	}
	old.failWaiting(kerr.RebalanceInProgress.Code)
	// A leader joins a stable group again to assign afresh, say for new partitions.
	if m.subscribesLike(old) && (g.state == completing || g.state == stable && m.id != g.leader) {
		m.answerJoin(g.joinResponse(m))
		return
	}
	g.rebalance()
}

// replaceStaticMember gives a static member's partitions to its next process, and causes no rebalance.
func (g *group) replaceStaticMember(old, m *member, version int16) {
	old.failWaiting(kerr.FencedInstanceID.Code)
	if g.state != stable || g.selectProtocol() != g.protocol {
		g.rebalance()
		return
	}
	unaware := g.joinResponse(m)
	if g.leader == old.id {
		g.leader = m.id
	}
	if version < 9 { // it would assign if it knew that it leads
		m.answerJoin(unaware)
		return
	}
	resp := g.joinResponse(m)
	resp.SkipAssignment = g.leader == m.id
	m.answerJoin(resp)
}

// abandonJoin is for a client that hung up. One that never learnt its id cannot come back.
func (g *group) abandonJoin(m *member, isNew bool) {
	m.failWaiting(kerr.RebalanceInProgress.Code)
	g.remove(func(other *member) bool { return isNew && other == m })
}
