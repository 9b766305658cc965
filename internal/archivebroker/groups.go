package archivebroker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These requests need nothing of the archive. Package group has a file for each.

func (c *conn) joinGroup(ctx context.Context, req *kmsg.JoinGroupRequest) (kmsg.Response, error) {
	return c.groups.Join(ctx, req, c.client), nil
}

func (c *conn) syncGroup(ctx context.Context, req *kmsg.SyncGroupRequest) (kmsg.Response, error) {
	return c.groups.Sync(ctx, req), nil
}

func (c *conn) heartbeat(_ context.Context, req *kmsg.HeartbeatRequest) (kmsg.Response, error) {
	return c.groups.Heartbeat(req), nil
}

func (c *conn) leaveGroup(_ context.Context, req *kmsg.LeaveGroupRequest) (kmsg.Response, error) {
	return c.groups.Leave(req), nil
}

func (c *conn) describeGroups(_ context.Context, req *kmsg.DescribeGroupsRequest) (kmsg.Response, error) {
	return c.groups.Describe(req), nil
}

func (c *conn) listGroups(_ context.Context, req *kmsg.ListGroupsRequest) (kmsg.Response, error) {
	return c.groups.List(req), nil
}

func (c *conn) deleteGroups(_ context.Context, req *kmsg.DeleteGroupsRequest) (kmsg.Response, error) {
	return c.groups.Delete(req), nil
}
