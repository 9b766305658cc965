package deploy

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const minimalValues = "config: {store: s3://a/b, retention: 90d, brokers: 'a:1'}"

var update = flag.Bool("update", false, "rewrite the manifests in deploy/kubernetes")

func TestPlainManifestsAreInStepWithTheChart(t *testing.T) {
	for _, example := range []string{"host-path", "strimzi"} {
		path := "kubernetes/" + example + ".yaml"
		want := "# Generated from deploy/helm/examples/" + example + ".yaml by: go test ./deploy -run Plain -update\n" +
			"# Edit a copy, and apply that.\n" + output(t, template(t, example))
		if *update {
			write(t, path, want)
		}
		require.Equal(t, want, read(t, path))
	}
}

func TestSettingsPassThroughAsWritten(t *testing.T) {
	settings := render(t, `config: {store: "s3://a/b?x={{ y }}#", retention: 90d, brokers: [a:1, b:2], max_held_bytes: 21474836480,
  delete_grace: 0, groups_interval: off, topics: [{match: "*", upload: false}]}`).find(t, "ConfigMap", "").Data["sediment.yaml"]
	require.YAMLEq(t, `{store: "s3://a/b?x={{ y }}#", retention: 90d, brokers: ["a:1", "b:2"], max_held_bytes: 21474836480,
  delete_grace: 0, groups_interval: false, topics: [{match: "*", upload: false}],
  http: ":9308", log_dir: /var/lib/kafka, state_dir: /var/lib/sediment}`, settings)
}

func TestTheNarrowestHostPathsAreMounted(t *testing.T) {
	for logDir, want := range map[string][]string{
		"null":                             {"/var/lib/kafka"},
		"/data/kafka/":                     {"/data/kafka"},
		"' /a/x , /b/y-?/z'":               {"/a/x", "/b"},
		"['/a/b/c', '/a/[bc]', '/ab/x/*']": {"/a", "/ab/x"},
	} {
		var paths []string
		for _, v := range render(t, minimalValues, "config: {log_dir: "+logDir+"}").pod(t, "DaemonSet").Volumes {
			if v.HostPath != nil {
				paths = append(paths, v.HostPath.Path)
			}
		}
		assert.Equal(t, want, paths, logDir)
	}
}

func TestOnlySettingsThatAreNotReloadedRestartTheAgents(t *testing.T) {
	pod := func(more string) metadata {
		return render(t, minimalValues, more).find(t, "DaemonSet", "").Spec.Template.Metadata
	}
	before := pod("config: {}")
	require.Equal(t, before, pod("config: {retention: 7d, upload_rate: 1MiB/s, topics: [{match: a, upload: false}]}"))
	require.Equal(t, before, pod("config: {local_retention: 6h, local_retention_bytes: 1GiB}"))
	require.Equal(t, before, pod("config: {compression: zstd, encrypt_to: [awskms://alias/a], merge: off}"))
	require.NotEqual(t, before, pod("config: {max_memory: 64MiB}"))
}

func TestPodsCannotHarmTheBroker(t *testing.T) {
	all := append(render(t, "strimzi", "backfill", "relay", "verify"), decode(t, bitnami(t))...)
	for _, kind := range []string{"DaemonSet", "Job", "CronJob", "Deployment", "StatefulSet"} {
		pod := all.pod(t, kind)
		c := pod.Containers[0]
		assert.Nil(t, pod.Security.FSGroup, kind)
		assert.True(t, c.Security.ReadOnlyRoot, kind)
		assert.NotContains(t, []string{c.Startup.Get.Path, c.Liveness.Get.Path}, "/healthz", kind)
		for _, m := range c.Mounts {
			assert.True(t, m.ReadOnly || m.Path == "/var/lib/sediment", "%s mounts %s for writing", kind, m.Path)
		}
	}
}

func TestABackfillFromTheBrokersMountsNoDisk(t *testing.T) {
	pod := render(t, "strimzi", "backfill: {enabled: true, fromBrokers: true, args: [--topic=a]}").pod(t, "Job")
	require.Equal(t, []string{"backfill", "--from-brokers", "--topic=a"}, pod.Containers[0].Args)
	require.Len(t, pod.Volumes, 1, "only its settings")
	require.Len(t, pod.Containers[0].Mounts, 1)
}

func TestTheSidecarDoesNotDecideWhetherTheBrokerIsReady(t *testing.T) {
	pod := decode(t, bitnami(t)).pod(t, "StatefulSet")
	c := pod.Containers[0]
	assert.Zero(t, c.Readiness)
	assert.Contains(t, c.Args, "--retry-start")
	for _, from := range c.EnvFrom {
		assert.True(t, from.Secret.Optional)
	}
	for _, v := range pod.Volumes {
		assert.True(t, v.Secret == nil || v.Secret.Optional, "without the Secret %s, the broker would not start", v.Name)
	}
}

func TestASecretThatIsNamedMustBeMounted(t *testing.T) {
	for want, sources := range map[string][]string{
		"add sediment-client to serve.fileSecrets": {"strimzi-local-path", "relay"},
		"add ca to agent.fileSecrets":              {minimalValues, "config: {store: 's3://a/b?ca_file=/secrets/ca/ca.crt'}"},
	} {
		printed, err := template(t, sources...).CombinedOutput()
		require.Error(t, err, want)
		assert.Contains(t, string(printed), want)
	}
	render(t, minimalValues, "config: {store: s3://a/secrets/b/c}")
}

func TestTheRelayHasAPortForEachBroker(t *testing.T) {
	all := render(t, minimalValues, "serve: {enabled: true, nodeIDs: [103, 101], config: {insecure: true}}")
	require.Equal(t, []struct{ Port int }{{9092}, {9095}, {9093}}, all.find(t, "Service", "").Spec.Ports)
	require.Contains(t, all.find(t, "ConfigMap", "sediment-serve").Data["sediment.yaml"], "first_node_id: 101\n")
}

func TestWrongValuesAreRefusedWithTheReason(t *testing.T) {
	for wrong, want := range map[string]string{
		"config: {store: null}":                                  "config.store is required",
		"config: {retention: ''}":                                "config.retention is required",
		"config: {brokers: []}":                                  "config.brokers is required",
		"config: {http: off}":                                    "config.http must be like",
		"config: {log_dir: /*/kafka}":                            "other than /",
		"config: {log_dir: /data/../}":                           "other than /",
		"config: {log_dir: data}":                                "must start with a directory of the node",
		"agent: {nodeSelecter: {a: b}}":                          "nodeSelecter",
		"backfill: {enabled: true}":                              "backfill.claim",
		"backfill: {enabled: true, fromBrokers: true, claim: a}": "takes no backfill.claim",

		"serve: {enabled: true}":              "let any pod read the whole archive",
		"serve: {enabled: true, replicas: 2}": "one process keeps the consumer groups",

		"verify: {sample: 5}":                       "sample",
		"verify: {sample: 0%}":                      "sample",
		"verify: {sample: 101%}":                    "sample",
		"verify: {samplePeriod: daily}":             "samplePeriod",
		"verify: {shards: 0}":                       "shards",
		"verify: {enabled: true, samplePeriod: 1d}": "needs verify.sample",
	} {
		printed, err := template(t, minimalValues, wrong).CombinedOutput()
		require.Error(t, err, wrong)
		assert.Contains(t, string(printed), want)
	}
}
