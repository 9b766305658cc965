package archivebroker

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// handler answers a request. An error ends the connection, after the response if there is one.
type handler func(context.Context, *conn, kmsg.Request) (kmsg.Response, error)

type api struct {
	oldest, newest int16
	handle         handler
}

// apis is all that the broker speaks. The versions stop short of those that
// name topics by id. The last three requests are only refused.
func apis() map[kmsg.Key]api {
	return map[kmsg.Key]api{
		kmsg.ApiVersions:          {0, 4, typed((*conn).apiVersions)},
		kmsg.SASLHandshake:        {0, 1, typed((*conn).saslHandshake)},
		kmsg.SASLAuthenticate:     {0, 2, typed((*conn).saslAuthenticate)},
		kmsg.Metadata:             {0, 12, typed((*conn).metadata)},
		kmsg.ListOffsets:          {1, 11, typed((*conn).listOffsets)},
		kmsg.Fetch:                {4, 12, typed((*conn).fetch)},
		kmsg.OffsetForLeaderEpoch: {2, 4, typed((*conn).offsetForLeaderEpoch)},
		kmsg.Produce:              {3, 9, typed((*conn).produce)}, // librdkafka picks its message format by these
		kmsg.InitProducerID:       {0, 4, typed((*conn).initProducerID)},
		kmsg.FindCoordinator:      {0, 4, typed((*conn).findCoordinator)},
		kmsg.OffsetCommit:         {1, 8, typed((*conn).offsetCommit)},
		kmsg.OffsetFetch:          {1, 8, typed((*conn).offsetFetch)},
		kmsg.JoinGroup:            {0, 9, typed((*conn).joinGroup)},
		kmsg.SyncGroup:            {0, 5, typed((*conn).syncGroup)},
		kmsg.Heartbeat:            {0, 4, typed((*conn).heartbeat)},
		kmsg.LeaveGroup:           {0, 5, typed((*conn).leaveGroup)},
		kmsg.DescribeGroups:       {0, 5, typed((*conn).describeGroups)},
		kmsg.ListGroups:           {0, 5, typed((*conn).listGroups)},
		kmsg.DeleteGroups:         {0, 2, typed((*conn).deleteGroups)},
		kmsg.DescribeConfigs:      {0, 4, typed((*conn).describeConfigs)},

		kmsg.DescribeACLs:           {0, 3, typed((*conn).describeACLs)},
		kmsg.ConsumerGroupHeartbeat: {0, 1, typed((*conn).consumerGroupHeartbeat)},
		kmsg.ShareGroupHeartbeat:    {1, 1, typed((*conn).shareGroupHeartbeat)},
	}
}

func typed[R kmsg.Request](handle func(*conn, context.Context, R) (kmsg.Response, error)) handler {
	return func(ctx context.Context, c *conn, req kmsg.Request) (kmsg.Response, error) {
		return handle(c, ctx, req.(R))
	}
}

func (c *conn) dispatch(ctx context.Context, h wire.Header, body *kbin.Reader) (kmsg.Response, error) {
	api, known := c.apis[h.Key]
	switch {
	case h.Key == kmsg.ApiVersions && h.Version > api.newest: // every client can read version 0
		return &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code, ApiKeys: c.versions()}, nil
	case !known || h.Version < api.oldest || h.Version > api.newest:
		return nil, fmt.Errorf("version %d of request %d (%s) is not supported", h.Version, h.Key, h.Key.Name())
	case !c.authenticated.Load() && h.Key != kmsg.ApiVersions && h.Key != kmsg.SASLHandshake && h.Key != kmsg.SASLAuthenticate:
		return nil, fmt.Errorf("the client sent %s before signing in; set up SASL in it", h.Key.Name())
	}
	req, err := wire.ParseRequest(h, body)
	if err != nil {
		return nil, fmt.Errorf("a malformed %s request: %w", h.Key.Name(), err)
	}
	c.metrics.requests.WithLabelValues(h.Key.Name()).Inc()
	resp, err := api.handle(ctx, c, req)
	if resp != nil {
		resp.SetVersion(h.Version)
	}
	return resp, err
}

func (c *conn) apiVersions(context.Context, *kmsg.ApiVersionsRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ApiKeys = c.versions()
	return resp, nil
}

func (b *Broker) versions() (keys []kmsg.ApiVersionsResponseApiKey) {
	for _, key := range slices.Sorted(maps.Keys(b.apis)) {
		keys = append(keys, kmsg.ApiVersionsResponseApiKey{
			ApiKey: key.Int16(), MinVersion: b.apis[key].oldest,
			MaxVersion: b.apis[key].newest,
		})
	}
	return keys
}
