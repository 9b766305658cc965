package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/access"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/layout"
)

// testAccess has an agent save ACLs and a quota, loses them, and restores them with the least permissions.
func (k securedKafka) testAccess(t *testing.T) {
	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	ctx, archivist, restorer, app := t.Context(), r.prefix+"archivist", r.prefix+"restorer", "User:"+r.prefix+"app"
	grant := func(acls *kadm.ACLBuilder, principal string, operations ...kadm.ACLOperation) {
		k.Allow(t, acls.ResourcePatternType(kadm.ACLPatternLiteral).Allow(principal).Operations(operations...))
	}
	ofApp := kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Operations(kadm.OpAny).
		Allow(app).AllowHosts().Deny(app).DenyHosts()
	appACLs := func() (acls kadm.DescribedACLs) {
		results, err := k.Admin.DescribeACLs(ctx, ofApp)
		require.NoError(t, err)
		for _, result := range results {
			acls = append(acls, result.Described...)
		}
		return acls
	}
	entity := kadm.ClientQuotaEntity{{Type: "user", Name: new(r.prefix + "app")}, {Type: "client-id"}}
	setQuota := func(ops ...kadm.AlterClientQuotaOp) {
		altered, err := k.Admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{Entity: entity, Ops: ops}})
		require.NoError(t, err)
		require.NoError(t, altered[0].Err)
	}
	quotaIs := func(want map[string]float64) func() bool {
		return func() bool {
			quotas, err := k.Admin.DescribeClientQuotas(ctx, false,
				[]kadm.DescribeClientQuotaComponent{{Type: "user", MatchName: entity[0].Name}})
			require.NoError(t, err)
			return len(quotas) == 1 && len(quotas[0].Values) == len(want) &&
				!slices.ContainsFunc(quotas[0].Values, func(v kadm.ClientQuotaValue) bool { return want[v.Key] != v.Value })
		}
	}
	recordHas := func(key func(string) string, text string) func() bool {
		return func() bool {
			data, _, _ := r.archive().Store().Get(ctx, key(r.archive().Cluster()))
			return strings.Contains(string(data), text)
		}
	}

	const in, out = "producer_byte_rate", "consumer_byte_rate"
	setQuota(kadm.AlterClientQuotaOp{Key: in, Value: 1000}, kadm.AlterClientQuotaOp{Key: out, Value: 2000})
	_, err := k.Admin.CreateACLs(ctx, kadm.NewACLs().Topics(p.topic).Deny(app).DenyHosts("192.0.2.1").Operations(kadm.OpWrite))
	require.NoError(t, err)
	grant(kadm.NewACLs().Topics(p.topic).Groups(r.prefix).TransactionalIDs(r.prefix).Clusters(), app, kadm.OpAll)
	grant(kadm.NewACLs().Topics("*"), "User:CN="+archivist, kadm.OpDescribe, kadm.OpDescribeConfigs)
	original := appACLs()
	require.Len(t, original, 5)

	agent := startAgent(t, r.agentCommand(append(k.byCertificate(t, archivist), "--groups-interval", "100ms")...))
	waitFor(t, "the agent is denied", func() bool { return agent.logged("allow Describe on the cluster") })
	agent.waitStatus("/healthz", http.StatusOK)
	grant(kadm.NewACLs().Clusters(), "User:CN="+archivist, kadm.OpDescribe)
	waitFor(t, "the ACLs are saved", recordHas(layout.ACLsKey, app))
	require.False(t, recordHas(layout.QuotasKey, "format")())
	grant(kadm.NewACLs().Clusters(), "User:CN="+archivist, kadm.OpDescribeConfigs)
	waitFor(t, "the quota is saved", recordHas(layout.QuotasKey, in))
	saved, err := access.Load(ctx, r.archive())
	require.NoError(t, err)

	_, err = k.Admin.DeleteACLs(ctx, ofApp)
	require.NoError(t, err)
	p.deleteTopic()
	waitFor(t, "the ACLs are seen to have gone with the topic", recordHas(layout.ACLsKey, "topic_deleted"))
	agent.stop()
	afterDeletion, err := access.Load(ctx, r.archive())
	require.NoError(t, err)
	setQuota(kadm.AlterClientQuotaOp{Key: in, Remove: true}, kadm.AlterClientQuotaOp{Key: out, Value: 5})
	waitFor(t, "the quota has changed", quotaIs(map[string]float64{out: 5}))

	admin := kadm.NewClient(k.NewClient(t, kgo.SeedBrokers(k.SSL), k.presenting(k.Authority.Issue(t, restorer))))
	options := access.Options{Topics: map[string]string{p.topic: p.topic}, DryRun: true}
	for _, operation := range []struct {
		lacks string
		kadm.ACLOperation
	}{
		{"Describe and Alter", kadm.OpDescribe},
		{"Alter", kadm.OpAlter},
		{"DescribeConfigs and AlterConfigs", kadm.OpDescribeConfigs},
		{"AlterConfigs", kadm.OpAlterConfigs},
	} {
		_, err := access.Restore(ctx, admin, saved, options)
		require.ErrorIs(t, err, kerr.ClusterAuthorizationFailed)
		require.ErrorContains(t, err, "needs "+operation.lacks+" on the cluster")
		grant(kadm.NewACLs().Clusters(), "User:CN="+restorer, operation.ACLOperation)
	}
	restore := func(s access.Saved, o access.Options, want string) {
		notes, err := access.Restore(ctx, admin, s, o)
		require.NoError(t, err)
		require.Contains(t, notes, want)
	}
	restore(saved, options, "would add 5 ACLs and 1 client quota")
	require.Empty(t, appACLs())

	options.DryRun = false
	restore(afterDeletion, access.Options{Topics: options.Topics, SameCluster: true}, "added 2 ACLs and 0 client quotas")
	waitFor(t, "the topic's own ACLs are back", func() bool { return len(appACLs()) == 2 })
	restore(saved, options, "added 3 ACLs and 1 client quota")
	waitFor(t, "all ACLs are back", func() bool { return len(appACLs()) == len(original) })
	require.ElementsMatch(t, original, appACLs())
	waitFor(t, "the missing limit is back", quotaIs(map[string]float64{in: 1000, out: 5}))
	restore(saved, options, "added 0 ACLs and 0 client quotas")

	_, err = access.Restore(ctx, testenv.Kafka(t).Admin, saved, access.Options{DryRun: true})
	require.ErrorContains(t, err, "the target has no authorizer")
}
