package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// newPartitionOn creates a topic on these brokers, led by the first. No links
// follow it from broker to broker: it is checked against what was acknowledged.
func (r *rig) newPartitionOn(topic string, overrides configs, brokers ...int32) *partition {
	r.t.Helper()
	p := r.newPartition(topic, overrides)
	p.links = ""
	p.assign(brokers...)
	p.pin()
	return p
}

func (p *partition) assign(brokers ...int32) {
	p.t.Helper()
	require.NoError(p.t, p.rig.kafka.Assign(p.t.Context(), p.topic, p.index, brokers...))
}

// on returns the rig for the commands that run on a broker's machine.
func (r *rig) on(broker int32) *rig {
	there := *r
	there.logDirs, there.stateDir = r.kafka.Broker(broker).LogDirs, filepath.Join(r.stateDir, fmt.Sprint(broker))
	return &there
}

// startAgentOn starts a broker's agent, which soon notices that leaders have moved.
func (r *rig) startAgentOn(broker int32, flags ...string) *agent {
	r.t.Helper()
	return r.on(broker).startAgent(append([]string{"--rescan-interval", "500ms"}, flags...)...)
}

// basesOn returns where the segments of a broker's replica start.
func (p *partition) basesOn(broker int32) (bases []int64) {
	for _, path := range glob(p.t, p.dirOn(broker), "*.log") {
		bases = append(bases, baseOf(p.t, path))
	}
	return bases
}

// waitRolledOn waits until all of a broker's rolled segments are archived, and returns where they end.
func (p *partition) waitRolledOn(broker int32) int64 {
	p.t.Helper()
	rolled := slices.Max(p.basesOn(broker))
	p.waitEnd(rolled)
	return rolled
}

// consumed returns the offsets and the values that "sediment consume" prints, from the archive alone by default.
func (p *partition) consumed(flags ...string) (offsets []int64, values map[int64][]byte) {
	p.t.Helper()
	values = map[int64][]byte{}
	args := append([]string{"consume", "--topic", p.topic, "--format", "json", "--encoding", "base64"}, flags...)
	for text := range strings.Lines(p.rig.read(args...).ok(p.t)) {
		record := decode[struct {
			Offset int64
			Value  []byte
		}](p.t, []byte(text))
		offsets, values[record.Offset] = append(offsets, record.Offset), record.Value
	}
	return offsets, values
}

// requireAcknowledged requires that a reader gets the records from first to end
// as they were acknowledged, each once and in order, and that verify --deep passes.
func (p *partition) requireAcknowledged(first, end int64, flags ...string) {
	p.t.Helper()
	offsets, values := p.consumed(flags...)
	require.Equal(p.t, countUp(first, end), offsets)
	p.requireValues(values)
}

func (p *partition) requireValues(values map[int64][]byte) {
	p.t.Helper()
	for offset := range maps.Keys(values) {
		require.True(p.t, bytes.Equal(p.acknowledged[offset], values[offset]), "offset %d of %s has another record", offset, p)
	}
	p.rig.read("verify", "--deep", "--topic", p.topic).ok(p.t)
}
