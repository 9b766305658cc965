package deploy

import (
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const chart = "helm/sediment"

// object has those fields of Kubernetes' objects that the tests read.
type object struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		Ports    []struct{ Port int }
		Template struct {
			Metadata metadata
			Spec     podSpec
		}
		Job      struct{ Spec jobSpec } `yaml:"jobTemplate"`
		Schedule string
		Suspend  bool
	}
}

type jobSpec struct {
	CompletionMode  string `yaml:"completionMode"`
	Completions     int
	RetriesPerIndex *int `yaml:"backoffLimitPerIndex"`
	Template        struct{ Spec podSpec }
}

type metadata struct {
	Name        string
	Annotations map[string]string
}

type podSpec struct {
	Security   security `yaml:"securityContext"`
	Containers []container
	Volumes    []volume
	Account    string `yaml:"serviceAccountName"`
	Node       string `yaml:"nodeName"`
	Affinity   struct {
		Pod struct {
			Required []affinityTerm `yaml:"requiredDuringSchedulingIgnoredDuringExecution"`
		} `yaml:"podAffinity"`
	}
}

type affinityTerm struct {
	Selector struct {
		Labels map[string]string `yaml:"matchLabels"`
	} `yaml:"labelSelector"`
}

type security struct {
	User         uint32   `yaml:"runAsUser"`
	Group        uint32   `yaml:"runAsGroup"`
	Groups       []uint32 `yaml:"supplementalGroups"`
	FSGroup      *uint32  `yaml:"fsGroup"`
	ReadOnlyRoot bool     `yaml:"readOnlyRootFilesystem"`
}

type container struct {
	Args      []string
	Env       []struct{ Name, Value string }
	EnvFrom   []source `yaml:"envFrom"`
	Security  security `yaml:"securityContext"`
	Mounts    []mount  `yaml:"volumeMounts"`
	Startup   probe    `yaml:"startupProbe"`
	Liveness  probe    `yaml:"livenessProbe"`
	Readiness probe    `yaml:"readinessProbe"`
}

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

type mount struct {
	Name     string
	Path     string `yaml:"mountPath"`
	ReadOnly bool   `yaml:"readOnly"`
}

type volume struct {
	Name      string
	ConfigMap *struct{ Name string } `yaml:"configMap"`
	HostPath  *struct{ Path string } `yaml:"hostPath"`
	EmptyDir  *struct{}              `yaml:"emptyDir"`
	Claim     *claim                 `yaml:"persistentVolumeClaim"`
	Secret    *reference
}

type claim struct {
	Name     string `yaml:"claimName"`
	ReadOnly bool   `yaml:"readOnly"`
}

type reference struct {
	Name     string `yaml:"secretName"`
	Optional bool
}

type source struct {
	Secret reference `yaml:"secretRef"`
}

type objects []object

func (all objects) find(t *testing.T, kind, name string) object {
	t.Helper()
	i := slices.IndexFunc(all, func(o object) bool { return o.Kind == kind && strings.HasPrefix(o.Metadata.Name, name) })
	require.GreaterOrEqual(t, i, 0, "no %s %s", kind, name)
	return all[i]
}

func (all objects) pod(t *testing.T, kind string) podSpec {
	t.Helper()
	if kind == "CronJob" {
		return all.find(t, kind, "").Spec.Job.Spec.Template.Spec
	}
	return all.find(t, kind, "").Spec.Template.Spec
}

// helm runs without the developer's own configuration or cluster.
func helm(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	registerFiles(t, "helm")
	cmd := exec.Command(testenv.Fetched(t, "helm", "helm"), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

// values are Helm's arguments for some examples, or for values given as text.
func values(t *testing.T, sources ...string) (args []string) {
	t.Helper()
	for _, source := range sources {
		path := "helm/examples/" + source + ".yaml"
		if strings.Contains(source, ":") {
			path = write(t, t.TempDir()+"/values.yaml", source)
		}
		args = append(args, "--values", path)
	}
	return args
}

func template(t *testing.T, sources ...string) *exec.Cmd {
	t.Helper()
	return helm(t, append([]string{"template", "sediment", chart}, values(t, sources...)...)...)
}

func render(t *testing.T, sources ...string) objects {
	t.Helper()
	return decode(t, output(t, template(t, sources...)))
}

func decode(t *testing.T, manifests string) (all objects) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		all = append(all, o)
	}
}

// bitnami puts the sidecar's values where Bitnami's chart does.
func bitnami(t *testing.T) string {
	t.Helper()
	var v struct {
		Sidecars []yaml.Node
		Volumes  []yaml.Node `yaml:"extraVolumes"`
		Deploy   []yaml.Node `yaml:"extraDeploy"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "bitnami/values.yaml")), &v))
	indented := func(nodes []yaml.Node) string {
		text, err := yaml.Marshal(nodes)
		require.NoError(t, err)
		return strings.ReplaceAll("\n"+string(text), "\n", "\n        ")
	}
	settings, err := yaml.Marshal(&v.Deploy[0])
	require.NoError(t, err)
	return string(settings) + `---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka}
spec:
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      containers:` + indented(v.Sidecars) + `
      volumes:` + indented(v.Volumes) + `- {name: data, persistentVolumeClaim: {claimName: data}}
`
}
