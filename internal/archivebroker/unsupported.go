package archivebroker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These requests are advertised only to be refused. A client does not send one
// that is not advertised, so nothing would show in the log.

// ErrUnsupported marks a client that needs what the broker does not do.
var ErrUnsupported = errors.New("not supported")

// consumerGroupHeartbeat gives the code on which clients stop, or go back to the classic protocol.
func (c *conn) consumerGroupHeartbeat(_ context.Context, req *kmsg.ConsumerGroupHeartbeatRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ErrorMessage = c.refuseGroup(req.Group, "group.protocol=consumer", "set group.protocol=classic in the client")
	return resp, nil
}

func (c *conn) shareGroupHeartbeat(_ context.Context, req *kmsg.ShareGroupHeartbeatRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrShareGroupHeartbeatResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ErrorMessage = c.refuseGroup(req.GroupID, "a share group", "read with an ordinary consumer")
	return resp, nil
}

func (c *conn) refuseGroup(group, feature, remedy string) (message *string) {
	err := fmt.Errorf("%s is %w by Sediment's brokerless server; %s", feature, ErrUnsupported, remedy)
	c.options.OnError(fmt.Errorf("client %.100q of group %.100q: %w", c.client.ID, group, err))
	return new(err.Error())
}

// describeACLs answers as a broker with no authorizer does, which tells MirrorMaker that there are none to copy.
func (c *conn) describeACLs(context.Context, *kmsg.DescribeACLsRequest) (kmsg.Response, error) {
	return &kmsg.DescribeACLsResponse{ErrorCode: kerr.SecurityDisabled.Code, ErrorMessage: new("an archive has no ACLs")}, nil
}
