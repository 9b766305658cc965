package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

const (
	allowEveryone = "allow.everyone.if.no.acl.found"
	// perRequest is well below the 10,000 records that a controller writes for one request.
	perRequest = 1000
)

// prepareACLs returns the ACLs to create, once it knows that the caller may.
func prepareACLs(ctx context.Context, admin *kadm.Client, s Saved, o Options) ([]acl, []string, error) {
	if s.aclsFrom == "" {
		return nil, []string{"no ACLs were saved: the source had no authorizer, or its agents lacked Describe on the cluster"}, nil
	}
	if len(s.acls.ACLs)+len(s.acls.Removed) == 0 {
		return nil, nil, nil
	}
	t, err := describeTarget(ctx, admin)
	if err != nil {
		return nil, nil, err
	}
	missing, notes := planACLs(s.acls, t, o)
	if len(missing) == 0 {
		return nil, notes, nil
	}
	return missing, append(s.acls.doubts("ACLs", s.aclsFrom), notes...), checkMayCreate(ctx, admin)
}

func describeTarget(ctx context.Context, admin *kadm.Client) (t target, err error) {
	if t.acls, err = describeACLs(ctx, admin); err != nil {
		return t, err
	}
	// Asking for authorized operations gets past kadm's cache.
	metadata, err := admin.Metadata(kadm.WithAuthorizedOps(ctx))
	if err != nil {
		return t, fmt.Errorf("list the target's topics: %w", err)
	}
	t.topics = metadata.Topics.Names()
	_, err = admin.Metadata(kadm.WithAuthorizedOps(ctx), cluster.PermissionProbe)
	t.hidesTopics = errors.Is(err, kerr.TopicAuthorizationFailed)
	if err != nil && !t.hidesTopics {
		return t, fmt.Errorf("list the target's topics: %w", err)
	}
	t.mayAllowEveryone, err = mayAllowEveryone(ctx, admin, metadata.Controller)
	return t, err
}

func describeACLs(ctx context.Context, admin *kadm.Client) (acls []acl, _ error) {
	results, err := admin.DescribeACLs(ctx, kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).
		Allow().AllowHosts().Deny().DenyHosts().Operations(kadm.OpAny))
	if err != nil {
		return nil, fmt.Errorf("list the target's ACLs: %w", err)
	}
	for _, result := range results {
		switch {
		case errors.Is(result.Err, kerr.SecurityDisabled):
			return nil, fmt.Errorf("the target has no authorizer; set authorizer.class.name on its brokers "+
				"and controllers, or leave out --acls: %w", result.Err)
		case errors.Is(result.Err, kerr.ClusterAuthorizationFailed):
			return nil, fmt.Errorf("the restore needs Describe and Alter on the cluster: %w", result.Err)
		case result.Err != nil:
			return nil, fmt.Errorf("list the target's ACLs: %w", withMessage(result.Err, result.ErrMessage))
		}
		acls = append(acls, aclsOf(result.Described)...)
	}
	return acls, nil
}

// mayAllowEveryone is false only if the broker does not set the config, whose
// default is false. Kafka hides the value, as of any config that is a plugin's.
func mayAllowEveryone(ctx context.Context, admin *kadm.Client, broker int32) (bool, error) {
	described, err := admin.DescribeBrokerConfigs(ctx, broker)
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return true, nil // the cluster then has an ACL, or denies by default
	} else if err != nil {
		return false, fmt.Errorf("describe the configs of broker %d: %w", broker, err)
	}
	return slices.ContainsFunc(described, func(r kadm.ResourceConfig) bool {
		return r.Err != nil || slices.ContainsFunc(r.Configs, func(c kadm.Config) bool {
			return c.Key == allowEveryone && c.MaybeValue() != "false"
		})
	}), nil
}

// checkMayCreate asks for an ACL with no resource name. CreateAcls has no
// dry run, but Kafka checks the caller's permission before it refuses that ACL.
func checkMayCreate(ctx context.Context, admin *kadm.Client) error {
	rule := acl{
		Resource: topicResource, Pattern: literal, Principal: "User:" + cluster.PermissionProbe, Host: wildcard,
		Operation: int8(kadm.OpDescribe), Permission: deny,
	}
	if err := create(ctx, admin, rule, []string{""}); !errors.Is(err, kerr.InvalidRequest) {
		return err
	}
	return nil
}

// createACLs sends the ACLs that differ only in their names together.
func createACLs(ctx context.Context, admin *kadm.Client, acls []acl) error {
	names := map[acl][]string{}
	for _, a := range acls {
		rule := a
		rule.Name = ""
		names[rule] = append(names[rule], a.Name)
	}
	for _, rule := range slices.SortedFunc(maps.Keys(names), creationOrder) {
		for some := range slices.Chunk(names[rule], perRequest) {
			if err := create(ctx, admin, rule, some); err != nil {
				return err
			}
		}
	}
	return nil
}

// creationOrder puts DENY before ALLOW, so that a restore that stops midway has allowed nothing too
// much. ACLs on the cluster come last, since only they can take away the right to create the others.
func creationOrder(a, b acl) int {
	stage := func(a acl) int {
		if a.Resource == clusterResource {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(stage(a), stage(b)), cmp.Compare(a.Permission, b.Permission), compareACLs(a, b))
}

func create(ctx context.Context, admin *kadm.Client, rule acl, names []string) error {
	results, err := admin.CreateACLs(ctx, builder(rule, names))
	if err != nil {
		return fmt.Errorf("create ACLs: %w", err)
	}
	for _, result := range results {
		rule.Name = result.Name
		switch {
		case errors.Is(result.Err, kerr.ClusterAuthorizationFailed):
			return fmt.Errorf("the restore needs Alter on the cluster: %w", result.Err)
		case result.Err != nil:
			return fmt.Errorf("create the ACL %s: %w", rule, withMessage(result.Err, result.ErrMessage))
		}
	}
	return nil
}

func builder(rule acl, names []string) *kadm.ACLBuilder {
	b := kadm.NewACLs().ResourcePatternType(kadm.ACLPattern(rule.Pattern)).Operations(kadm.ACLOperation(rule.Operation))
	if rule.Permission == deny {
		b.Deny(rule.Principal).DenyHosts(rule.Host)
	} else {
		b.Allow(rule.Principal).AllowHosts(rule.Host)
	}
	switch rule.Resource {
	case topicResource:
		b.Topics(names...)
	case groupResource:
		b.Groups(names...)
	case transactionResource:
		b.TransactionalIDs(names...)
	case tokenResource:
		b.DelegationTokens(names...)
	case clusterResource:
		b.Clusters()
	}
	return b
}
