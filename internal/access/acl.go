package access

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wildcard is the literal name that stands for every resource.
const wildcard = "*"

// acl is one binding. It keeps the protocol's codes, so that it also holds those that are newer than this release.
type acl struct {
	Resource   int8   `json:"resource_type"`
	Name       string `json:"name"`
	Pattern    int8   `json:"pattern_type"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  int8   `json:"operation"`
	Permission int8   `json:"permission_type"`
}

const (
	topicResource       = int8(kmsg.ACLResourceTypeTopic)
	groupResource       = int8(kmsg.ACLResourceTypeGroup)
	clusterResource     = int8(kmsg.ACLResourceTypeCluster)
	transactionResource = int8(kmsg.ACLResourceTypeTransactionalId)
	tokenResource       = int8(kmsg.ACLResourceTypeDelegationToken)

	literal  = int8(kmsg.ACLResourcePatternTypeLiteral)
	prefixed = int8(kmsg.ACLResourcePatternTypePrefixed)

	deny  = int8(kmsg.ACLPermissionTypeDeny)
	allow = int8(kmsg.ACLPermissionTypeAllow)
)

// aclsOf returns the ACLs in the record's order.
func aclsOf(described kadm.DescribedACLs) (acls []acl) {
	for _, d := range described {
		acls = append(acls, acl{
			int8(d.Type), d.Name, int8(d.Pattern), d.Principal, d.Host, int8(d.Operation), int8(d.Permission),
		})
	}
	return sortedACLs(acls)
}

// namesTopic reports whether a is about exactly one topic, whose own ACL it then is.
func (a acl) namesTopic() bool {
	return a.Resource == topicResource && a.Pattern == literal && a.Name != wildcard
}

// isTopicPattern reports whether a is about all topics, or those with a prefix.
func (a acl) isTopicPattern() bool { return a.Resource == topicResource && !a.namesTopic() }

// prefix is what the names of the topics that a covers begin with.
func (a acl) prefix() string {
	if a.Pattern == literal && a.Name == wildcard {
		return ""
	}
	return a.Name
}

func (a acl) covers(topic string) bool {
	return a.namesTopic() && a.Name == topic || a.isTopicPattern() && strings.HasPrefix(topic, a.prefix())
}

// overlaps reports whether both could apply to one user and one topic.
func (a acl) overlaps(b acl) bool {
	if a.namesUser() && b.namesUser() && a.Principal != b.Principal {
		return false
	}
	return a.covers(b.prefix()) || b.covers(a.prefix())
}

// namesUser is false for everyone, and for the groups of users that some authorizers know.
func (a acl) namesUser() bool {
	return strings.HasPrefix(a.Principal, "User:") && a.Principal != "User:*"
}

// on returns the same rule for just this topic.
func (a acl) on(topic string) acl {
	a.Name, a.Pattern = topic, literal
	return a
}

func (a acl) String() string {
	name := fmt.Sprintf("%q", a.Name)
	if a.Pattern == prefixed {
		name = "prefix " + name
	}
	return fmt.Sprintf("%s %s %s from host %s on %s %s", kmsg.ACLPermissionType(a.Permission), a.Principal,
		kmsg.ACLOperation(a.Operation), a.Host, strings.ToLower(kmsg.ACLResourceType(a.Resource).String()), name)
}

func compareACLs(a, b acl) int {
	return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
		cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation),
		cmp.Compare(a.Permission, b.Permission))
}

func sortedACLs(acls []acl) []acl {
	return slices.Compact(slices.SortedFunc(slices.Values(acls), compareACLs))
}

func setOf(acls []acl) map[acl]bool {
	set := make(map[acl]bool, len(acls))
	for _, a := range acls {
		set[a] = true
	}
	return set
}

func filter(acls []acl, keep func(acl) bool) (kept []acl) {
	for _, a := range acls {
		if keep(a) {
			kept = append(kept, a)
		}
	}
	return kept
}
