package access

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

func TestPlanACLs(t *testing.T) {
	orders, renamed := map[string]string{"orders": "orders"}, map[string]string{"orders": "copy"}
	for name, c := range map[string]struct {
		saved, want, note string
		target            target
		options           Options
	}{
		"an empty cluster gets all but the ALLOWs that name other topics": {
			saved:   "+a orders, +b *, +c app-*, +d other, -b secret, +a group:g, +a cluster:kafka-cluster",
			want:    "+a orders, +b *, +c app-*, -b secret, +a group:g, +a cluster:kafka-cluster",
			target:  target{topics: []string{"orders", "__consumer_offsets"}},
			options: Options{Topics: orders},
		},
		"a pattern does not reach the target's other topics": {
			saved: "+a *, -b o*, +c ord*", want: "+a orders, -b orders, +c ord*", note: "other topics of the target",
			target: target{topics: []string{"other"}}, options: Options{Topics: orders},
		},
		"nor those that may be hidden": {
			saved: "+a ord*", want: "+a orders", note: "other topics of the target",
			target: target{hidesTopics: true}, options: Options{Topics: orders},
		},
		"an ALLOW does not outlive the DENY that limited it": {
			saved: "-a pii.*, +a pii.new*", note: `prefix "pii.new"`,
			target: target{topics: []string{"pii.old"}}, options: Options{Topics: orders},
		},
		"a renamed topic keeps its rules, and gains none": {
			saved: "+a orders, -b ord*, +b *, +c co*", want: "+a copy, -b ord*, -b copy, +b *", note: `prefix "co"`,
			options: Options{Topics: renamed},
		},
		"the same cluster gets only the topic's own": {
			saved: "+a orders, +b *, +a other, +a group:g", want: "+a orders",
			options: Options{Topics: orders, SameCluster: true},
		},
		"there, a rename copies the patterns that are in force": {
			saved: "+revoked ord*", want: "-b copy", note: `User:c READ from host * on topic prefix "co"`,
			target: target{acls: rules("-b ord*, +b *, +c co*")}, options: Options{Topics: renamed, SameCluster: true},
		},
		"the first ACL on the cluster could lock its brokers out": {
			saved: "+a cluster:kafka-cluster, +a group:g", want: "+a group:g", note: "could lock out its brokers",
			target: target{mayAllowEveryone: true},
		},
		"a later one could not": {
			saved: "+a cluster:kafka-cluster", want: "+a cluster:kafka-cluster",
			target: target{mayAllowEveryone: true, acls: rules("+broker cluster:kafka-cluster")},
		},
		"one that cannot be created is named": {saved: "+a user:b", note: "left for you to add: ALLOW User:a"},
	} {
		t.Run(name, func(t *testing.T) {
			missing, notes := planACLs(aclRecord{ACLs: rules(c.saved)}, c.target, c.options)
			require.Equal(t, rules(c.want), missing)
			require.Contains(t, strings.Join(notes, "\n"), c.note)
			require.Equal(t, c.note == "", len(notes) == 0, notes)
		})
	}
}

func TestOnlyACLsThatWentWithTheirTopicComeBack(t *testing.T) {
	saved := aclRecord{Removed: []removedACL{
		{acl: rules("+a orders")[0], TopicDeleted: true},
		{acl: rules("+revoked orders")[0]},
		{acl: rules("+a other")[0], TopicDeleted: true},
	}}
	missing, notes := planACLs(saved, target{}, Options{Topics: map[string]string{"orders": "copy"}, SameCluster: true})
	require.Equal(t, rules("+a copy"), missing)
	require.Contains(t, notes[0], "removed when their topic was deleted")
}

// mayRead is Kafka's rule.
func mayRead(acls []acl, user, topic string) bool {
	has := func(permission int8) bool {
		return slices.ContainsFunc(acls, func(a acl) bool {
			return (a.Principal == "User:"+user || a.Principal == "User:*") && a.Permission == permission && a.covers(topic)
		})
	}
	return has(allow) && !has(deny)
}

func TestARestoreNeverWidensAccess(t *testing.T) {
	names := []string{"a", "aa", "ab", "aab", "b", "ba", "bb"}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		var text string
		for range random.IntN(6) {
			text += pick("+", "+", "-") + pick("u ", "u ", "v ", "* ") + pick(pick(names...), pick(names...)+"*", "*") + ","
		}
		saved, order := aclRecord{ACLs: rules(text)}, random.Perm(len(names))
		restored := map[string]string{pick(names...): names[order[0]], names[order[1]]: names[order[1]]}
		others := []string{names[order[2]]}[:random.IntN(2)]
		acls, _ := planACLs(saved, target{topics: others}, Options{Topics: restored})

		// A restore that stops midway has created a part.
		slices.SortFunc(acls, creationOrder)
		for n := range len(acls) + 1 {
			for _, name := range names {
				source := name
				for from, to := range restored {
					if to == name {
						source = from
					}
				}
				require.False(t, mayRead(acls[:n], "u", name) && !mayRead(saved.ACLs, "u", source), "seed %d", seed)
			}
		}
		for from, to := range restored {
			require.Equal(t, mayRead(saved.ACLs, "u", from), mayRead(acls, "u", to), "seed %d", seed)
		}
		for _, other := range others {
			require.Empty(t, filter(acls, func(a acl) bool { return a.covers(other) }), "seed %d", seed)
		}
		again, _ := planACLs(saved, target{topics: others, acls: acls}, Options{Topics: restored})
		require.Empty(t, again, "seed %d", seed)
	}
}

func TestACLsOnTheClusterAreCreatedLast(t *testing.T) {
	acls := rules("-a cluster:kafka-cluster, +a transactional_id:x")
	slices.SortFunc(acls, creationOrder)
	require.Equal(t, clusterResource, acls[1].Resource)
}

func TestAQuotaThatExistsIsKept(t *testing.T) {
	of := func(name *string, values map[string]float64) quota {
		return quota{[]component{{"user", name}}, values}
	}
	missing, notes := planQuotas(
		[]quota{of(nil, map[string]float64{"in": 1, "out": 2}), of(new("<default>"), map[string]float64{"in": 3})},
		[]quota{of(nil, map[string]float64{"in": 9})})
	require.Len(t, missing, 2)
	require.Equal(t, []kadm.AlterClientQuotaOp{{Key: "out", Value: 2}}, missing[0].Ops)
	require.Equal(t, []kadm.AlterClientQuotaOp{{Key: "in", Value: 3}}, missing[1].Ops)
	require.Contains(t, notes[0], "keeps its own value for 1 client quota")
}
