package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrMetadataIncomplete is the [ErrNoProof] that can pass.
var ErrMetadataIncomplete = fmt.Errorf("%w for now: under ZooKeeper a broker may not know all topics yet", ErrNoProof)

// checkMetadataComplete returns [ErrMetadataIncomplete] if a broker may not yet have heard of every topic.
//
// In KRaft mode it serves no client until it has. Under ZooKeeper, after a start
// of the whole cluster, the controller names itself and the brokers first, the
// partitions with a live replica next, and the others last. Nothing marks the
// end, so only a view with no sign of an absent broker counts.
func (c *Client) checkMetadataComplete(ctx context.Context, clusterID string, id int32) error {
	broker := c.kafka.Broker(int(id))
	if kraft, err := inKRaftMode(ctx, broker); err != nil {
		return c.Node(clusterID, id).requestError(err)
	} else if kraft {
		return nil
	}
	view, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker) // of all topics
	if err != nil {
		return c.Node(clusterID, id).requestError(err)
	}
	if reason := whyIncomplete(view); reason != "" {
		return fmt.Errorf("%w, and broker %d %s", ErrMetadataIncomplete, id, reason)
	}
	return nil
}

// inKRaftMode goes by the request through which ZooKeeper's controller informs a broker.
func inKRaftMode(ctx context.Context, broker kmsg.Requestor) (bool, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "sediment", "unknown" // both are required
	versions, err := request.RequestWith(ctx, broker)
	if err != nil {
		return false, err
	}
	return versions.ErrorCode == 0 && !slices.ContainsFunc(versions.ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool {
		return key.ApiKey == kmsg.UpdateMetadata.Int16()
	}), nil
}

// whyIncomplete says why a listing of all topics may be incomplete, or returns "".
func whyIncomplete(view *kmsg.MetadataResponse) string {
	if len(view.Topics) == 0 {
		return "lists no topic at all"
	}
	live := map[int32]bool{}
	for _, broker := range view.Brokers {
		live[broker.NodeID] = true
	}
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			if int(p.Partition) >= len(topic.Partitions) {
				return "lists only some partitions of a topic"
			}
			if i := slices.IndexFunc(p.Replicas, func(id int32) bool { return !live[id] }); i >= 0 {
				return fmt.Sprintf("lists replicas on broker %d, which is down", p.Replicas[i])
			}
		}
	}
	return ""
}
