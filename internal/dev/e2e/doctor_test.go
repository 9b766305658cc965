package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/doctor"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// diagnosis is what doctor found, by check.
type diagnosis struct {
	t        *testing.T
	findings map[string]doctor.Finding
}

// doctorCommand has the rig's settings. Flags that name log directories or brokers replace the rig's.
func (r *rig) doctorCommand(flags ...string) *exec.Cmd {
	args := append([]string{"doctor", "--json", "--config", r.settings(), "--state-dir", r.stateDir, "--retention", "forever"}, flags...)
	for source := range slices.Chunk(r.sourceFlags(), 2) {
		if !slices.Contains(flags, source[0]) {
			args = append(args, source...)
		}
	}
	return command(r.t, args...)
}

func (r *rig) diagnose(flags ...string) diagnosis { return diagnose(r.t, r.doctorCommand(flags...)) }

func diagnose(t *testing.T, cmd *exec.Cmd) diagnosis {
	t.Helper()
	ended, d, status := start(t, cmd).wait(), diagnosis{t, map[string]doctor.Finding{}}, 0
	for line := range strings.Lines(ended.stdout) {
		f := decode[doctor.Finding](t, []byte(line))
		require.Equal(t, f.Result == doctor.Failed || f.Result == doctor.Warning, f.Fix != "", "what is wrong has a fix: %s", line)
		d.findings[f.Check] = f
		if f.Result == doctor.Failed {
			status = 1
		}
	}
	require.Equal(t, status, ended.status, ended.stderr)
	return d
}

// names requires a result of one check, with these words in its detail or fix, and that no other fails.
func (d diagnosis) names(check string, result doctor.Result, words ...string) {
	d.t.Helper()
	found := d.findings[check]
	require.Equal(d.t, result, found.Result, "%+v", d.findings)
	for _, word := range words {
		require.Contains(d.t, found.Detail+"\n"+found.Fix, word)
	}
	for name, other := range d.findings {
		require.True(d.t, name == check || other.Result != doctor.Failed, "%+v", other)
	}
}

// requireHealthy requires that all is well, but for what depends on the machine.
func (d diagnosis) requireHealthy() {
	d.t.Helper()
	require.NotEmpty(d.t, d.findings)
	for name, f := range d.findings {
		require.True(d.t, f.Result == doctor.OK || name == "disk space" || name == "inotify", "%+v", f)
	}
}

// unusedAddress was this test's own a moment ago.
func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func TestDoctorPassesASoundSetUp(t *testing.T) {
	t.Parallel()
	for name, newBucket := range map[string]func(testing.TB) testenv.Bucket{"S3": testenv.MinIO, "Azure": testenv.Azurite, "GCS": testenv.GCS} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, newBucket(t))
			r.newPartition("orders", nil).produce(1)
			r.diagnose().requireHealthy()
			require.Empty(t, keys(t, r.bucket), "it leaves nothing in the store")
			require.Empty(t, unfinished(t, r.bucket))
			require.Empty(t, glob(t, r.stateDir, "*"))
		})
	}
}

func TestDoctorOnOffloading(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", configs{"retention.ms": "7200000"})
	compactOnly := r.newPartition("profiles", configs{"cleanup.policy": "compact", "retention.ms": "1000"})
	compacted := r.newPartition("sessions", configs{"cleanup.policy": "compact,delete"})
	streams := r.newPartition("app-repartition", nil)
	p.age = time.Hour
	p.produce(250)
	off := r.diagnose()
	for _, check := range []string{"offloading", "Delete ACL", "backstop", "segment roll"} {
		off.names(check, doctor.OK, "not needed")
	}

	on := r.diagnose("--local-retention", "1s")
	on.names("offloading", doctor.OK, "1 topic to offload",
		compactOnly.topic+" (its cleanup.policy is compact", compacted.topic+" (it is compacted", streams.topic+" (it is one of Kafka Streams")
	on.names("Delete ACL", doctor.OK, "Delete on 1 topic", "also permits deleting the topic")
	on.names("backstop", doctor.Warning, p.topic+" has a retention.ms of only 2h")
	require.NotContains(t, on.findings["backstop"].Detail, compactOnly.topic)
	require.Contains(t, on.findings["offloading"].Detail, "Streams' own; to offload it, set read: true")
	on.names("segment roll", doctor.Warning, "lower segment.ms of "+p.topic+" to 1000")
	require.Zero(t, p.logStart(), "doctor deletes nothing")

	p.configure("retention.ms", "-1")
	compacted.configure("retention.bytes", "1500000")
	r.rules = []string{"local_retention_bytes: 1MB"}
	waitFor(t, "the rule has doctor judge the compacted topic", func() bool {
		return strings.HasPrefix(r.diagnose().findings["backstop"].Detail, compacted.topic+" has a retention.bytes of only")
	})
	r.diagnose().names("offloading", doctor.Warning,
		"will not serve what offloading removes from "+streams.topic+", "+compacted.topic, "read: true")
	r.rules = append(r.rules, "read: true")
	r.diagnose().names("offloading", doctor.OK, "3 topics to offload")
}

func TestDoctorNamesWhatIsWrongOnTheMachine(t *testing.T) {
	t.Parallel()
	shared := newRig(t, testenv.Directory(t))
	p := shared.newPartition("orders", nil)
	p.produce(1)
	for name, test := range map[string]func(*testing.T, *rig){
		"a mistyped log directory": func(t *testing.T, r *rig) {
			r.diagnose("--log-dir", filepath.Join(t.TempDir(), "kafak")).names("log directories", doctor.Failed, "kafak", "log.dirs")
		},
		"a pattern that matches nothing": func(t *testing.T, r *rig) {
			r.diagnose("--log-dir", t.TempDir()+"/*").names("log directories", doctor.Warning, "nothing matches")
		},
		"one of the log directories left out": func(_ *testing.T, r *rig) {
			other := slices.DeleteFunc(slices.Clone(r.logDirs), func(dir string) bool { return dir == filepath.Dir(p.dir()) })
			r.diagnose("--log-dir", other[0]).names("local brokers", doctor.Failed, p.String(), "broker_config")
		},
		"another cluster's directory": func(t *testing.T, r *rig) {
			r.diagnose("--log-dir", segmenttest.NewDir(t, segmenttest.ClusterID, 1).Path).names("log directories", doctor.Failed, segmenttest.ClusterID, r.kafka.ID)
		},
		"a retired broker's directory": func(t *testing.T, r *rig) {
			r.diagnose("--log-dir", segmenttest.NewDir(t, r.kafka.ID, 7).Path).names("local brokers", doctor.Failed, "node 7")
		},
		"no broker at the address": func(t *testing.T, r *rig) {
			r.diagnose("--brokers", unusedAddress(t)).names("brokers", doctor.Failed, "refused", "host and port")
		},
		"rules that leave out everything": func(_ *testing.T, r *rig) {
			r.firstRule = `match: "*", upload: false`
			r.diagnose().names("segments", doctor.Warning, "leave out every topic")
		},
		"a state directory in the broker's": func(t *testing.T, r *rig) {
			link := filepath.Join(t.TempDir(), "data")
			require.NoError(t, os.Symlink(r.logDirs[0], link))
			r.diagnose("--state-dir", link+"/sediment").names("state directory", doctor.Failed, "inside the log directory")
			require.NoDirExists(t, link+"/sediment")
		},
		"a store in the broker's directory": func(t *testing.T, r *rig) {
			r.diagnose("--store", r.logDirs[0]+"/archive").names("store", doctor.Failed, "inside the log directory")
			require.NoDirExists(t, r.logDirs[0]+"/archive")
		},
		"a file for a state directory": func(_ *testing.T, r *rig) {
			r.diagnose("--state-dir", r.settings()).names("state directory", doctor.Failed, "not a directory")
		},
		"few descriptors": func(t *testing.T, r *rig) {
			cmd := r.doctorCommand()
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 100 && exec "$@"`, "sh"}, cmd.Args...)
			diagnose(t, cmd).names("open files", doctor.Warning, "LimitNOFILE")
		},
		"another cluster's archive": func(t *testing.T, r *rig) {
			r.bucket = testenv.Directory(t)
			_, err := manifest.Claim{Cluster: "prod", ClusterID: segmenttest.ClusterID}.Open(t.Context(), r.bucket.Open(t))
			require.NoError(t, err)
			r.diagnose("--store", r.bucket.URL, "--cluster", "prod").names("archive", doctor.Failed, "another Kafka cluster")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := *shared
			r.t = t
			test(t, &r)
		})
	}
}
