package group

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Sync answers SyncGroup, once the leader has sent the assignments.
func (c *Coordinator) Sync(ctx context.Context, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	answer := make(chan kmsg.SyncGroupResponse, 1)
	var m *member
	var code int16
	c.update(req.Group, func(g *group) {
		m, code = g.checkSync(req, maxMemberBytes-c.bytes)
		if code == 0 {
			g.sync(m, req, answer)
		}
	})
	if code == kerr.PolicyViolation.Code {
		c.options.OnError(fmt.Errorf("refused the assignments of group %q: %w", req.Group, errMemberBytes()))
	}
	if code != 0 {
		return &kmsg.SyncGroupResponse{ErrorCode: code}
	}
	select {
	case resp := <-answer:
		return &resp
	case <-ctx.Done():
		resp := kmsg.SyncGroupResponse{ErrorCode: kerr.CoordinatorNotAvailable.Code}
		c.view(req.Group, func(*group) {
			if m.syncing == answer {
				m.answerSync(resp)
			}
		})
		return &resp
	}
}

func (g *group) checkSync(req *kmsg.SyncGroupRequest, room int) (*member, int16) {
	m, code := g.checkAndTouch(req.MemberID, req.InstanceID, req.Generation)
	for _, a := range req.GroupAssignment {
		room -= len(a.MemberAssignment)
	}
	switch {
	case code != 0:
		return nil, code
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
		return nil, kerr.InconsistentGroupProtocol.Code
	case g.state == preparing:
		return nil, kerr.RebalanceInProgress.Code
	case room < 0:
		return nil, kerr.PolicyViolation.Code
	}
	return m, 0
}

func (g *group) sync(m *member, req *kmsg.SyncGroupRequest, answer chan kmsg.SyncGroupResponse) {
	m.failWaiting(kerr.RebalanceInProgress.Code)
	m.syncing = answer
	if g.state == completing && m.id == g.leader {
		g.assign(req.GroupAssignment)
	}
	if g.state == stable {
		for _, m := range g.members {
			m.answerSync(kmsg.SyncGroupResponse{
				ProtocolType: new(g.protocolType), Protocol: new(g.protocol),
				MemberAssignment: m.assignment,
			})
		}
	}
}

func (g *group) assign(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	byID := map[string][]byte{}
	for _, a := range assignments {
		byID[a.MemberID] = a.MemberAssignment
	}
	for _, m := range g.members {
		m.assignment = bytes.Clone(byID[m.id])
	}
	g.state = stable
}
