package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Heartbeat extends a member's session, and tells it when to join again.
func (c *Coordinator) Heartbeat(req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	resp := kmsg.NewPtrHeartbeatResponse()
	c.view(req.Group, func(g *group) {
		_, resp.ErrorCode = g.checkAndTouch(req.MemberID, req.InstanceID, req.Generation)
		if resp.ErrorCode == 0 && g.state == preparing {
			resp.ErrorCode = kerr.RebalanceInProgress.Code
		}
	})
	return resp
}
