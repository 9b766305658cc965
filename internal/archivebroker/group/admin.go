package group

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerProtocolType is the protocol type of a group of which only offsets are left.
const consumerProtocolType = "consumer"

// Describe answers DescribeGroups.
func (c *Coordinator) Describe(req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	// Each once, or a short request could ask for a huge answer.
	for _, id := range slices.Compact(slices.Sorted(slices.Values(req.Groups))) {
		resp.Groups = append(resp.Groups, c.describe(id))
	}
	return resp
}

func (c *Coordinator) describe(id string) (d kmsg.DescribeGroupsResponseGroup) {
	c.view(id, func(g *group) { d = g.describe() })
	if len(d.Members) == 0 {
		d.ProtocolType = consumerProtocolType
		if !c.offsets.has(id) {
			d.ProtocolType, d.State = "", string(dead)
		}
	}
	return d
}

func (g *group) describe() kmsg.DescribeGroupsResponseGroup {
	d := kmsg.DescribeGroupsResponseGroup{
		Group: g.id, State: string(g.state), ProtocolType: g.protocolType, Protocol: g.protocol,
		AuthorizedOperations: math.MinInt32,
	}
	for _, m := range g.members {
		metadata, _ := m.subscription(g.protocol)
		d.Members = append(d.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.id, InstanceID: m.instance, ClientID: m.client.ID, ClientHost: "/" + m.client.Host,
			ProtocolMetadata: metadata, MemberAssignment: m.assignment,
		})
	}
	return d
}

// List answers ListGroups.
func (c *Coordinator) List(req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	const classic = "classic"
	resp := kmsg.NewPtrListGroupsResponse()
	for _, id := range c.ids() {
		if d := c.describe(id); matchesFilter(req.StatesFilter, d.State) && matchesFilter(req.TypesFilter, classic) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: id, ProtocolType: d.ProtocolType, GroupState: d.State, GroupType: classic,
			})
		}
	}
	return resp
}

func (c *Coordinator) ids() []string {
	ids := c.offsets.ids()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(ids, maps.Keys(c.groups)))))
}

func matchesFilter(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(f, value) })
}

// Delete answers DeleteGroups.
func (c *Coordinator) Delete(req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := kmsg.NewPtrDeleteGroupsResponse()
	for _, id := range req.Groups {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: c.delete(id)})
	}
	return resp
}

func (c *Coordinator) delete(id string) int16 {
	c.offsets.mu.Lock()
	defer c.offsets.mu.Unlock()
	switch {
	case c.hasMembers(id):
		return kerr.NonEmptyGroup.Code
	case c.offsets.groups[id] == nil:
		return kerr.GroupIDNotFound.Code
	}
	return c.codeOf(id, c.offsets.forget(id))
}
