package group

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Commit saves a group's offsets, all or none, and returns Kafka's error code.
// Of req it reads only who is asking.
func (c *Coordinator) Commit(req *kmsg.OffsetCommitRequest, positions map[Partition]Position) (code int16) {
	// The lock comes before the check, so that a partition's next owner sees this commit.
	c.offsets.mu.Lock()
	defer c.offsets.mu.Unlock()
	c.view(req.Group, func(g *group) { code = g.checkCommit(req) })
	if code != 0 || len(positions) == 0 {
		return code
	}
	return c.codeOf(req.Group, c.offsets.save(req.Group, positions, c.hasMembers))
}

func (g *group) checkCommit(req *kmsg.OffsetCommitRequest) int16 {
	switch {
	case !validID(req.Group):
		return kerr.InvalidGroupID.Code
	case g.state == empty && req.Generation < 0: // a tool, or a consumer that assigns itself
		return 0
	}
	_, code := g.checkAndTouch(req.MemberID, req.InstanceID, req.Generation)
	if code == 0 && g.state == completing {
		return kerr.RebalanceInProgress.Code
	}
	return code
}

func (c *Coordinator) codeOf(id string, err error) int16 {
	if err == nil {
		return 0
	}
	c.options.OnError(fmt.Errorf("save the offsets of group %q: %w", id, err))
	if errors.Is(err, ErrLimit) {
		return kerr.PolicyViolation.Code
	}
	return kerr.CoordinatorNotAvailable.Code
}
