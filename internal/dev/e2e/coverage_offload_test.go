package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
)

// commitGroup gives a new group an offset, and returns its name.
func (p *partition) commitGroup(name string, offset int64) string {
	p.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.topic, p.index, offset, -1)
	waitFor(p.t, "the group's coordinator is ready", func() bool {
		committed, err := p.rig.kafka.Admin.CommitOffsets(p.t.Context(), p.rig.prefix+name, offsets)
		return errors.Join(err, committed.Error()) == nil
	})
	return p.rig.prefix + name
}

func TestCoverageForetellsWhatOffloadingDoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	compacted := r.newPartition("profiles", configs{"cleanup.policy": "compact"})
	p.age = 3 * time.Hour
	p.produce(250)
	p.age = 0
	recent := p.rolled() // this segment gets new records too
	p.produce(200)
	var due int64
	for _, s := range p.segments() {
		if s.base < recent {
			due += int64(len(readFile(t, s.path)))
		}
	}
	behind := p.commitGroup("behind", recent-1)
	p.commitGroup("level", recent)
	agent := r.startAgent()
	p.waitEnd(p.rolled())
	compacted.waitArchived(0)
	covered := map[string]coverage.State{p.String(): coverage.Covered, compacted.String(): coverage.Covered}

	plain := r.coverage()
	plain.is(true, covered)
	require.NotContains(t, plain.stdout, "freed_bytes")

	// As a what-if, the flag also keeps its meaning of a cut.
	whatIf := r.coverage("--local-retention", "2h")
	whatIf.is(true, covered)
	foretold := whatIf.lines[p.String()]
	require.Equal(t, offloadLine{NewLogStart: recent, Freed: due, FreedAllReplicas: due, GroupsBehind: []string{behind}},
		foretold.offloadLine)
	require.InDelta(t, 2*3600, *foretold.MarginSeconds, 600)
	require.Contains(t, whatIf.stderr, "Safe to cut retention to 2h")
	require.Contains(t, whatIf.stderr, "Not offloaded: "+compacted.topic)
	r.coverage("--local-retention", "10m").failed(t, 1, "not known to be safe to cut retention to 10m: 1 at-risk")
	bySize := r.coverage("--local-retention-bytes", "1")
	bySize.is(true, covered)
	require.Equal(t, p.rolled(), bySize.lines[p.String()].NewLogStart)
	r.coverage("--local-retention-bytes", "0").failed(t, 2, "--local-retention-bytes")

	// In the settings it threatens nothing, though it is shorter than max_upload_interval. The rule beats the flag.
	r.rules = []string{"local_retention: 10m"}
	offloaded := r.coverage("--local-retention", "1ms")
	offloaded.is(true, covered)
	foretold.Offloaded = true
	require.Equal(t, foretold.offloadLine, offloaded.lines[p.String()].offloadLine)
	require.Nil(t, offloaded.lines[p.String()].MarginSeconds, "the topic's own retention has no limit")
	require.Contains(t, offloaded.stderr, "Safe to offload 1 topic with Kafka's present retention as the backstop, "+
		"and to cut the other topics' retention to 1ms")
	text := start(t, r.coverageCommand()).wait().ok(t)
	require.Regexp(t, p.topic+` +10m +\d+ KiB +\d+ KiB +-\n`, text)
	require.Contains(t, text, fmt.Sprintf("must read through sediment serve:\n  %s, in %s\nSafe to offload", behind, p))

	agent.stop()
	r.startAgent("--retention-interval", "100ms")
	waitFor(t, "the log start is where coverage said", func() bool { return p.logStart() == recent })
	foretold.Freed, foretold.FreedAllReplicas = 0, 0
	require.Equal(t, foretold.offloadLine, r.coverage().lines[p.String()].offloadLine)
}

func TestCoverageTellsATopLevelSettingFromTheFlag(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	compacted := r.newPartition("profiles", configs{"cleanup.policy": "compact,delete"})
	r.archiveAndStop(p)
	settings := r.settings()
	require.NoError(t, os.WriteFile(settings, append(readFile(t, settings), "local_retention: 10m\n"...), 0o600))
	want := map[string]coverage.State{p.String(): coverage.Covered, compacted.String(): coverage.Covered}
	set := r.coverage("--config", settings)
	set.is(true, want)
	require.True(t, set.lines[p.String()].Offloaded)
	require.True(t, strings.HasPrefix(set.lines[compacted.String()].NotOffloaded, "it is compacted"))

	want[compacted.String()] = coverage.AtRisk
	r.coverage("--config", settings, "--local-retention", "5m").is(false, want)

	r.rules = []string{"local_retention: 10m"}
	notServed := r.coverage()
	require.Contains(t, notServed.stderr, "will not serve what offloading removes from "+compacted.topic+".")
	require.Equal(t, 1, strings.Count(notServed.stdout, `"not_served":true`))
	r.rules = append(r.rules, "read: true")
	require.NotContains(t, r.coverage().stderr, "will not serve")
}

func TestCoverageOfOffloadingBelowTheFloor(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.age = 3 * time.Hour
	p.produce(250)
	p.age = 0
	recent := p.rolled()
	p.produce(200)
	r.archiveAndStop(p)
	trim := func(offset int64) {
		r.read("trim", "--topic", p.topic, "--partition", "0", "--before-offset", fmt.Sprint(offset), "--yes").ok(t)
	}
	trim(1)
	r.rules = []string{"local_retention: 2h"}
	before := r.coverage()
	before.is(false, p.inState(coverage.Shortened))
	require.Contains(t, before.stderr, "Offloading would delete their only copy")

	r.startAgent("--retention-interval", "100ms")
	waitFor(t, "the log start has moved", func() bool { return p.logStart() == recent })
	trim(recent + 1) // a floor above the log start is no news once a topic is offloaded
	r.coverage().is(true, p.inState(coverage.Covered))
}
