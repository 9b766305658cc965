package deploy

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

type apiServer string

func (kubeconfig apiServer) kubectl(t *testing.T, input string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(testenv.Fetched(t, "kubernetes", "kubectl"), append(args, "--kubeconfig", string(kubeconfig))...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + filepath.Dir(string(kubeconfig))}, strings.NewReader(input)
	return cmd
}

func (kubeconfig apiServer) try(t *testing.T, namespace, manifests string) *exec.Cmd {
	t.Helper()
	return kubeconfig.kubectl(t, manifests, "apply", "-n", namespace, "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
}

func TestARealAPIServer(t *testing.T) {
	t.Parallel()
	server := apiServer(testenv.Kubernetes(t))
	output(t, server.kubectl(t, namespaces, "create", "-f", "-"))

	t.Run("accepts each example", func(t *testing.T) {
		examples, err := filepath.Glob("helm/examples/*.yaml")
		require.NoError(t, err)
		require.NotEmpty(t, examples)
		cases := [][]string{{minimalValues}, {minimalValues, remainingValues}}
		for _, path := range examples {
			cases = append(cases, []string{minimalValues, strings.TrimSuffix(filepath.Base(path), ".yaml")})
		}
		for _, sources := range cases {
			require.Contains(t, output(t, server.try(t, "open", output(t, template(t, sources...)))), "daemonset.apps/sediment-agent created")
		}
	})
	t.Run("finds the pods without a host path restricted", func(t *testing.T) {
		output(t, server.try(t, "restricted", bitnami(t)))
		output(t, server.try(t, "restricted", output(t, template(t, minimalValues, "relay", "backfill", "verify", "repack", "erase",
			"copy-follow", "restore-strimzi", "agent: {enabled: false}"))))
	})
	t.Run("refuses mistakes", func(t *testing.T) {
		for right, want := range map[string]string{"mountPropagation": "unknown field", "{name: state": "Not found"} {
			printed, err := server.try(t, "open", strings.Replace(read(t, "kubernetes/strimzi.yaml"), right, right+"x", 1)).CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(printed), want)
		}
	})
	// A pod's host name is the Job's name and the index, in at most 63 characters.
	t.Run("accepts the CronJob's Job with the longest name and the most shards", func(t *testing.T) {
		release := slices.Concat([]string{"template", strings.Repeat("r", 53), chart}, values(t, minimalValues, "verify",
			"{agent: {enabled: false}, verify: {shards: 100}}"))
		manifests := output(t, helm(t, release...))
		name := decode(t, manifests).find(t, "CronJob", "").Metadata.Name
		output(t, server.kubectl(t, manifests, "create", "-n", "restricted", "-f", "-"))
		output(t, server.kubectl(t, "", "create", "job", "-n", "restricted", "--from", "cronjob/"+name, name+"-29999999"))
	})
	t.Run("accepts a restore's Job with the longest name, and lets Helm run it again", func(t *testing.T) {
		install := slices.Concat([]string{"upgrade", "--install", strings.Repeat("s", 53), chart, "--kubeconfig", string(server), "-n", "restores"},
			values(t, minimalValues, `{agent: {enabled: false}, restore: {enabled: true, args: [--adopt], brokers: [
  {ids: [2147483647], nodeName: a, logDirs: [/a], volumes: [{hostPath: /b, mountPath: /a, subPath: c}]}]}}`))
		jobs := func() []string {
			return strings.Fields(output(t, server.kubectl(t, "", "get", "jobs", "-n", "restores", "-o", "name")))
		}
		output(t, helm(t, install...))
		first := jobs()
		output(t, helm(t, append(install, "--set", "restore.attempt=2")...))
		second := jobs()
		require.Len(t, second, 1)
		require.NotEqual(t, first, second)
	})
	t.Run("starts an erasure only by hand", func(t *testing.T) {
		release, where := strings.Repeat("e", 53), []string{"--kubeconfig", string(server), "-n", "erasures"}
		install := slices.Concat([]string{"upgrade", "--install", release, chart, "--set", "erase.yes=true"}, where,
			values(t, minimalValues, "erase", "{agent: {enabled: false}, erase: {shards: 100}}"))
		jobs := func() string { return output(t, server.kubectl(t, "", "get", "jobs", "-n", "erasures", "-o", "name")) }
		_, start, found := strings.Cut(output(t, helm(t, install...)), "for good:\n  kubectl ")
		require.True(t, found)
		require.Empty(t, jobs())
		start, _, _ = strings.Cut(start, "\n")
		output(t, server.kubectl(t, "", strings.Fields(start)...))
		output(t, server.kubectl(t, "", "delete", "-n", "erasures", strings.TrimSpace(jobs())))
		output(t, helm(t, append(install, "--set", "image.tag=next")...))
		output(t, helm(t, append([]string{"rollback", release}, where...)...))
		require.Empty(t, jobs())
	})
	t.Run("lets Helm install, upgrade and uninstall", func(t *testing.T) {
		where := []string{"--kubeconfig", string(server), "-n", "open"}
		install := slices.Concat([]string{"upgrade", "--install", "archive", chart}, where, values(t, "strimzi", "relay", "backfill", "verify"))
		require.Contains(t, output(t, helm(t, install...)), "exec daemonset/archive-sediment-agent -- sediment doctor")
		output(t, helm(t, append(install, "--set", "image.tag=next")...))
		list := []string{"get", "-n", "open", "daemonsets,deployments,jobs,cronjobs,services,configmaps,serviceaccounts", "-o", "yaml"}
		require.Equal(t, 4, strings.Count(output(t, server.kubectl(t, "", list...)), "image: sediment:next"))
		output(t, helm(t, append([]string{"uninstall", "archive"}, where...)...))
		require.NotContains(t, output(t, server.kubectl(t, "", list...)), "sediment")
	})
}

const namespaces = `---
{kind: Namespace, apiVersion: v1, metadata: {name: open}}
---
{kind: Namespace, apiVersion: v1, metadata: {name: restores}}
---
{kind: Namespace, apiVersion: v1, metadata: {name: erasures}}
---
{kind: Namespace, apiVersion: v1, metadata: {name: restricted, labels: {pod-security.kubernetes.io/warn: restricted}}}
`

// remainingValues sets the values that no example does.
const remainingValues = `
image: {tag: 1.2}
imagePullSecrets: [{name: registry}]
agent:
  env: [{name: AWS_REGION, value: eu-west-1}]
  serviceAccount: {existing: mine}
  podLabels: {azure.workload.identity/use: "true"}
  podAnnotations: {prometheus.io/scrape: "true"}
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}
  priorityClassName: high
  updateStrategy: {type: OnDelete}
serve: {enabled: true, stateClaim: offsets, serviceType: LoadBalancer, config: {insecure: true}}
backfill: {enabled: true, nodeName: node-1}
verify: {enabled: true, envSecrets: [reader], fileSecrets: [ca], serviceAccount: {existing: mine}, nodeSelector: {a: b}}
monitoring: {dashboard: true, labels: {release: prometheus}}
`
