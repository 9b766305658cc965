package archivebroker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *conn) findCoordinator(_ context.Context, req *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	const groupType = 0
	resp := &kmsg.FindCoordinatorResponse{NodeID: nodeID, Host: c.host, Port: c.port}
	if req.CoordinatorType != groupType {
		resp = &kmsg.FindCoordinatorResponse{
			NodeID: -1, Port: -1, ErrorCode: kerr.TransactionalIDAuthorizationFailed.Code, ErrorMessage: new(readOnly),
		}
	}
	for _, key := range distinct(req.CoordinatorKeys) {
		resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode,
			ErrorMessage: resp.ErrorMessage,
		})
	}
	return resp, nil
}
