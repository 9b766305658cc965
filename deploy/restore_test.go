package deploy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (all objects) jobs() (jobs objects) {
	for _, o := range all {
		if o.Kind == "Job" {
			jobs = append(jobs, o)
		}
	}
	return jobs
}

func TestEachBrokerGetsARestoreJobOnItsOwnVolumes(t *testing.T) {
	all := render(t, "strimzi-local-path", "restore-strimzi",
		"{podSecurityContext: {fsGroup: 7}, securityContext: {runAsUser: 7}, restore: {fileSecrets: [keys]}}")
	require.Len(t, all.jobs(), 3)
	pod := all.find(t, "Job", "sediment-restore-2-").Spec.Template.Spec
	c := pod.Containers[0]
	require.Equal(t, []string{
		"restore", "--to-brokers=my-cluster-kafka-bootstrap:9093", "--to-log-dir=/var/lib/kafka/data-0/kafka-log2",
		"--to-log-dir=/var/lib/kafka/data-1/kafka-log2", "--topic", "*", "--adopt", "--groups",
	}, c.Args)
	require.Equal(t, security{User: 1001}, pod.Security)
	require.Equal(t, security{ReadOnlyRoot: true}, c.Security)
	require.Equal(t, map[string]string{"statefulset.kubernetes.io/pod-name": "my-cluster-brokers-2"},
		pod.Affinity.Pod.Required[0].Selector.Labels)
	require.Contains(t, c.Mounts, mount{Name: "logs-1", Path: "/var/lib/kafka/data-1"})
	require.Contains(t, pod.Volumes, volume{Name: "logs-1", Claim: &claim{Name: "data-1-my-cluster-brokers-2"}})

	require.Equal(t, "sediment-agent", pod.Account)
	require.Len(t, c.EnvFrom, 1)
	require.Contains(t, c.Mounts, mount{Name: "secret-2", Path: "/secrets/keys", ReadOnly: true})
	require.YAMLEq(t, "{store: s3://archive/kafka, client_config: /secrets/sediment-client/client.properties}",
		all.find(t, "ConfigMap", "sediment-restore").Data["sediment.yaml"])
	require.Len(t, all.pod(t, "DaemonSet").Containers[0].Mounts, 5, "the agents get nothing of the restore's")
}

func TestTheRestoresAccountExists(t *testing.T) {
	for values, account := range map[string]string{
		"agent: {enabled: false}":                          "sediment-agent",
		"restore: {serviceAccount: {annotations: {a: b}}}": "sediment-restore",
	} {
		all := render(t, minimalValues, "restore-bitnami", values)
		require.Equal(t, account, all.pod(t, "Job").Account)
		all.find(t, "ServiceAccount", account)
	}
}

func TestARestoreTakesTextAsWritten(t *testing.T) {
	pod := render(t, minimalValues, `restore: {enabled: true, args: ["{{ a }}: #b", "$(HOME)", "{id}", "007"], brokers: [
  {ids: [2000000000], nodeName: "1e3", logDirs: ["/a: b/#{id}"], volumes: [{hostPath: "/c, {d}", mountPath: "/a: b"}]}]}`).pod(t, "Job")
	require.Equal(t, []string{"--to-log-dir=/a: b/#2000000000", "{{ a }}: #b", "$$(HOME)", "{id}", "007"}, pod.Containers[0].Args[2:])
	require.Equal(t, "1e3", pod.Node)
	require.Equal(t, "/a: b", pod.Containers[0].Mounts[1].Path)
	require.Equal(t, "/c, {d}", pod.Volumes[1].HostPath.Path)
}

func TestOnlyItsOwnValuesRunARestoreAgain(t *testing.T) {
	name := func(prefix, more string) string {
		return render(t, minimalValues, "restore-strimzi", "backfill", more).find(t, "Job", prefix).Metadata.Name
	}
	const restore, backfill, again = "sediment-restore", "sediment-backfill", "restore: {attempt: 2}"
	before := name(restore, "config: {}")
	require.Equal(t, before, name(restore, "{config: {retention: 7d}, agent: {enabled: false}}"))
	require.NotEqual(t, before, name(restore, again))
	require.NotEqual(t, before, name(restore, "config: {store: s3://c/d}"))
	require.Equal(t, name(backfill, "config: {}"), name(backfill, again))
}

func TestWrongRestoreValuesAreRefusedWithTheReason(t *testing.T) {
	const keys = "restore: {fileSecrets: [keys], config: {identity_file: /secrets/keys/a}}"
	brokers := func(fields string) string {
		return "restore: {brokers: [{ids: [0, 1], logDirs: [/a/b], " + fields + "}]}"
	}
	for _, c := range [][2]string{
		{"restore: {brokers: []}", "needs restore.brokers"},
		{"restore: {args: []}", "needs restore.args"},
		{"{agent: {enabled: false}, config: {brokers: null}}", "needs config.brokers"},
		{"restore: {podSecurityContext: {fsGroup: 0}}", "ownership of a running broker's files"},
		{"restore: {config: {client_config: /secrets/admin/a}}", "add admin to restore.fileSecrets"},
		{keys, "restore.exposeKeysToAgents"},
		{"{agent: {fileSecrets: [keys]}, " + keys + "}", "the agents would get the Secret keys"},
		{brokers("volumes: [{claim: 'c{id}', mountPath: /a}]"), "either a pod or a nodeName"},
		{brokers("pod: 'p{id}', volumes: [{mountPath: /a}]"), "either a claim or a hostPath"},
		{brokers("pod: 'p{id}', volumes: [{claim: 'c{id}', mountPath: /a/bc}]"), "would hold /a/b"},
		{brokers("pod: 'p{id}', volumes: [{claim: c, mountPath: /a}]"), "two brokers have /a/b on c"},
		{brokers("pod: p, volumes: [{claim: 'c{id}', mountPath: /a}]"), "two brokers have pod p"},
	} {
		printed, err := template(t, "strimzi", "restore-strimzi", c[0]).CombinedOutput()
		require.Error(t, err, c[0])
		assert.Contains(t, string(printed), c[1])
	}
	render(t, "strimzi", "restore-strimzi", keys, "restore: {exposeKeysToAgents: true}")
	render(t, "strimzi", "restore-strimzi", keys, "agent: {enabled: false}")
}
