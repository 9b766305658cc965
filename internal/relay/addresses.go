package relay

import "github.com/twmb/franz-go/pkg/kmsg"

func hasAddresses(key kmsg.Key) bool {
	switch key {
	case kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster, kmsg.Produce, kmsg.Fetch, kmsg.ShareFetch,
		kmsg.ShareAcknowledge:
		return true
	}
	return false
}

// rewriteAddresses keeps a client from learning a way around the relay.
func (c *conn) rewriteAddresses(resp kmsg.Response) {
	if c.options.Advertise == nil {
		return
	}
	eachAddress(resp, func(id int32, host *string, port *int32) {
		if id >= 0 && *host != "" { // an error names no broker
			b := c.options.Advertise(c.client.LocalAddr(), Broker{id, *host, *port})
			*host, *port = b.Host, b.Port
		}
	})
}

func eachAddress(resp kmsg.Response, visit func(id int32, host *string, port *int32)) {
	switch r := resp.(type) {
	case *kmsg.MetadataResponse:
		for i, b := range r.Brokers {
			visit(b.NodeID, &r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		visit(r.NodeID, &r.Host, &r.Port)
		for i, b := range r.Coordinators {
			visit(b.NodeID, &r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	case *kmsg.DescribeClusterResponse:
		for i, b := range r.Brokers {
			visit(b.NodeID, &r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i, b := range r.Brokers {
			visit(b.NodeID, &r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i, b := range r.Brokers {
			visit(b.NodeID, &r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ShareFetchResponse:
		for i, b := range r.NodeEndpoints {
			visit(b.NodeID, &r.NodeEndpoints[i].Host, &r.NodeEndpoints[i].Port)
		}
	case *kmsg.ShareAcknowledgeResponse:
		for i, b := range r.NodeEndpoints {
			visit(b.NodeID, &r.NodeEndpoints[i].Host, &r.NodeEndpoints[i].Port)
		}
	}
}
