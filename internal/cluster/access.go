package cluster

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACLs returns all the ACLs that the broker knows. It needs Describe on the
// cluster. With no authorizer the error is [kerr.SecurityDisabled].
func (n *Node) ACLs(ctx context.Context) (acls kadm.DescribedACLs, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	response, err := request.RequestWith(ctx, n.broker())
	if err != nil {
		return nil, n.requestError(err)
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, fmt.Errorf("list the ACLs on broker %d: %w", n.id, err)
	}
	for _, r := range response.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, kadm.DescribedACL{
				Type: r.ResourceType, Name: r.ResourceName, Pattern: r.ResourcePatternType,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, Permission: a.PermissionType,
			})
		}
	}
	return acls, nil
}

// Quotas returns all the client quotas that the broker knows. It needs DescribeConfigs on the cluster.
func (n *Node) Quotas(ctx context.Context) (quotas kadm.DescribedClientQuotas, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	response, err := kmsg.NewPtrDescribeClientQuotasRequest().RequestWith(ctx, n.broker())
	if err != nil {
		return nil, n.requestError(err)
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, fmt.Errorf("list the client quotas on broker %d: %w", n.id, err)
	}
	for _, entry := range response.Entries {
		var q kadm.DescribedClientQuota
		for _, c := range entry.Entity {
			q.Entity = append(q.Entity, kadm.ClientQuotaEntityComponent{Type: c.Type, Name: c.Name})
		}
		for _, v := range entry.Values {
			q.Values = append(q.Values, kadm.ClientQuotaValue{Key: v.Key, Value: v.Value})
		}
		quotas = append(quotas, q)
	}
	return quotas, nil
}

// UnknownTopics returns those of the names that the broker says no topic has.
// One that the caller may not describe is not among them.
func (n *Node) UnknownTopics(ctx context.Context, names []string) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := metadata(ctx, n.broker(), names)
	if err != nil {
		return nil, n.requestError(err)
	}
	unknown := map[string]bool{}
	for _, topic := range response.Topics {
		if topic.Topic != nil && topic.ErrorCode == ErrNoTopic.Code {
			unknown[*topic.Topic] = true
		}
	}
	return unknown, nil
}
