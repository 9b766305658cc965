package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

// target is the cluster that gets the ACLs.
type target struct {
	acls   []acl
	topics []string
	// hidesTopics means that it may have more topics than the caller can see.
	hidesTopics bool
	// mayAllowEveryone means that a resource with no ACL may be open to all, so that its first ACL locks them out.
	mayAllowEveryone bool
}

// aclPlanner decides which ACLs to create. Each restored topic ends up under the rules that
// covered it in the source, and no other topic of the target comes under a new one.
type aclPlanner struct {
	Options
	target target
	// sources has the restored topics' names in the source, by their names in the target.
	sources map[string]string
	exists  map[acl]bool
	notes   []string
}

// planACLs returns the ACLs that the target lacks.
func planACLs(saved aclRecord, t target, o Options) (missing []acl, notes []string) {
	p := aclPlanner{Options: o, target: t, sources: map[string]string{}, exists: setOf(t.acls)}
	for source, name := range o.Topics {
		p.sources[name] = source
	}
	var unchanged, patterns []acl
	if o.SameCluster {
		// The cluster's own patterns are the truth: one that has gone was revoked.
		patterns = filter(t.acls, acl.isTopicPattern)
	} else {
		patterns = filter(saved.ACLs, acl.isTopicPattern)
		unchanged = slices.Concat(p.topicACLsThatFit(saved.ACLs), p.otherACLs(saved.ACLs))
	}
	wanted := slices.Concat(unchanged, p.ownACLs(saved), p.copies(patterns, setOf(unchanged)))
	missing = filter(sortedACLs(wanted), func(a acl) bool { return !p.exists[a] })
	p.noteTargetsRules(wanted, setOf(patterns))
	return missing, p.notes
}

// ownACLs returns the ACLs that named a restored topic, under its name in the target.
func (p *aclPlanner) ownACLs(saved aclRecord) (own []acl) {
	restored := func(a acl) bool { return a.namesTopic() && p.Topics[a.Name] != "" }
	var removed []acl
	for _, r := range saved.Removed {
		if r.TopicDeleted && restored(r.acl) {
			removed = append(removed, r.acl)
		}
	}
	p.note("these ACLs were removed when their topic was deleted, and come back with it",
		filter(removed, func(a acl) bool { return !p.exists[a.on(p.Topics[a.Name])] }))
	for _, a := range slices.Concat(filter(saved.ACLs, restored), removed) {
		own = append(own, a.on(p.Topics[a.Name]))
	}
	return own
}

// copies returns a literal ACL for each restored topic that a pattern covered in the source, and will not in the target.
func (p *aclPlanner) copies(patterns []acl, unchanged map[acl]bool) (copies []acl) {
	for _, a := range patterns {
		for source, name := range p.Topics {
			if a.covers(source) && (!a.covers(name) || !unchanged[a] && !p.exists[a]) {
				copies = append(copies, a.on(name))
			}
		}
	}
	return copies
}

// topicACLsThatFit returns the patterns and the DENYs that can be restored as they were.
// A DENY on a topic that is not restored comes along, since a pattern may allow that topic.
func (p *aclPlanner) topicACLsThatFit(saved []acl) (fit []acl) {
	var lostDenials, narrowed []acl
	for _, a := range saved {
		switch {
		case a.Resource != topicResource || a.Permission != deny:
		case a.namesTopic() && p.sources[a.Name] != "": // the name is a restored topic's, which brings its own
		case p.exists[a] || !p.reachesOthers(a):
			fit = append(fit, a)
		default:
			lostDenials = append(lostDenials, a)
		}
	}
	for _, a := range saved {
		switch {
		case !a.isTopicPattern() || a.Permission != allow || p.exists[a]:
		case p.reachesOthers(a) || slices.ContainsFunc(lostDenials, a.overlaps):
			narrowed = append(narrowed, a)
		default:
			fit = append(fit, a)
		}
	}
	p.note("these ACLs could change access to other topics of the target, "+
		"so they apply only to the restored topics that they covered", slices.Concat(lostDenials, narrowed))
	return fit
}

// reachesOthers reports whether a would cover a topic of the target that it did not cover in the source.
func (p *aclPlanner) reachesOthers(a acl) bool {
	if a.namesTopic() {
		return slices.Contains(p.target.topics, a.Name)
	}
	for name, source := range p.sources {
		if a.covers(name) && !a.covers(source) {
			return true
		}
	}
	return p.target.hidesTopics || slices.ContainsFunc(p.target.topics, func(name string) bool {
		return p.sources[name] == "" && !cluster.IsInternalTopic(name) && a.covers(name)
	})
}

// otherACLs returns those that are not about topics.
func (p *aclPlanner) otherACLs(saved []acl) (others []acl) {
	onCluster := func(a acl) bool { return a.Resource == clusterResource }
	// The brokers' own principals may be new, and have got by without an ACL so far.
	locksOut := p.target.mayAllowEveryone && !slices.ContainsFunc(p.target.acls, onCluster)
	var unsafe, unsupported []acl
	for _, a := range saved {
		switch {
		case a.Resource == topicResource || p.exists[a]:
		case onCluster(a) && locksOut:
			unsafe = append(unsafe, a)
		case slices.Contains([]int8{groupResource, clusterResource, transactionResource, tokenResource}, a.Resource):
			others = append(others, a)
		default:
			unsupported = append(unsupported, a)
		}
	}
	p.noteAll("the target sets "+allowEveryone+" and has no ACL on the cluster, so the first one could lock out "+
		"its brokers; these are left for you to add, after those that the brokers and you need", unsafe)
	p.noteAll("Sediment cannot create ACLs on this type of resource; these are left for you to add", unsupported)
	return others
}

// noteTargetsRules names the ACLs of the target that open a restored topic, and did not in the source.
func (p *aclPlanner) noteTargetsRules(wanted []acl, sourcePatterns map[acl]bool) {
	isWanted := setOf(wanted)
	p.note("the target has these ACLs already, and they allow access to restored topics too",
		filter(p.target.acls, func(a acl) bool {
			if a.Permission != allow || !a.isTopicPattern() {
				return a.Permission == allow && a.namesTopic() && p.sources[a.Name] != "" && !isWanted[a]
			}
			for name, source := range p.sources {
				if a.covers(name) && (!sourcePatterns[a] || !a.covers(source)) {
					return true
				}
			}
			return false
		}))
}

// note names the first few.
func (p *aclPlanner) note(text string, acls []acl) {
	const shown = 5
	p.noteAll(text, acls[:min(len(acls), shown)])
	if len(acls) > shown {
		p.notes[len(p.notes)-1] += fmt.Sprintf("; and %d more", len(acls)-shown)
	}
}

func (p *aclPlanner) noteAll(text string, acls []acl) {
	var spelled []string
	for _, a := range acls {
		spelled = append(spelled, a.String())
	}
	if len(spelled) > 0 {
		p.notes = append(p.notes, text+": "+strings.Join(spelled, "; "))
	}
}
