package access

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rules parses ACLs such as "+ann orders", "-bob pii.*", "+ann *" and "+ann group:audit", all for Read.
func rules(text string) (acls []acl) {
	for rule := range strings.SplitSeq(text, ",") {
		fields := strings.Fields(rule)
		if len(fields) == 0 {
			continue
		}
		a := acl{topicResource, fields[1], literal, "User:" + fields[0][1:], "*", int8(kadm.OpRead), allow}
		if fields[0][0] == '-' {
			a.Permission = deny
		}
		if kind, name, other := strings.Cut(a.Name, ":"); other {
			resource, _ := kmsg.ParseACLResourceType(kind)
			a.Resource, a.Name = int8(resource), name
		}
		if prefix, cut := strings.CutSuffix(a.Name, "*"); cut && prefix != "" {
			a.Name, a.Pattern = prefix, prefixed
		}
		acls = append(acls, a)
	}
	return sortedACLs(acls)
}
