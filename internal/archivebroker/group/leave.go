package group

import "github.com/twmb/franz-go/pkg/kmsg"

// Leave answers LeaveGroup.
func (c *Coordinator) Leave(req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	resp := kmsg.NewPtrLeaveGroupResponse()
	c.update(req.Group, func(g *group) {
		if req.Version < 3 {
			resp.ErrorCode = g.leave(req.MemberID, nil)
		}
		for _, m := range req.Members {
			resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
				MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: g.leave(m.MemberID, m.InstanceID),
			})
		}
	})
	return resp
}

func (g *group) leave(id string, instance *string) int16 {
	m, code := g.findMember(id, instance)
	// An administrator removes a static member by its instance alone.
	if m == nil || code != 0 && id != "" {
		return code
	}
	g.remove(func(other *member) bool { return other == m })
	return 0
}
