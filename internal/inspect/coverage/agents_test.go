package coverage

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestHeartbeatsDecideWhetherABrokerHasAnAgent(t *testing.T) {
	beat := func(age time.Duration, change func(*heartbeat.Beat)) heartbeat.Agent {
		b := &heartbeat.Beat{Time: noon.Add(-age), Ready: true}
		change(b)
		return heartbeat.Agent{Beat: b}
	}
	fresh, silent := beat(time.Minute, func(*heartbeat.Beat) {}), beat(2*time.Minute, func(*heartbeat.Beat) {})
	stopped := beat(0, func(b *heartbeat.Beat) { b.Stopped = true })
	failing := beat(0, func(b *heartbeat.Beat) { b.ProblemCount = 1 })
	type agents = map[int32]heartbeat.Agent
	// Broker 1 leads the partition, and broker 2 leads nothing.
	for name, test := range map[string]struct {
		agents  agents
		elected bool
		state   State
		safe    bool
		idle    []int32
	}{
		"an earlier release":              {nil, false, Covered, true, []int32{2}},
		"an earlier release, just leader": {nil, true, Unknown, false, []int32{2}},
		"only the leader is upgraded":     {agents{1: fresh}, false, Covered, true, []int32{2}},
		"only the other is upgraded":      {agents{2: fresh}, false, Covered, true, nil},
		"just leader":                     {agents{1: fresh, 2: fresh}, true, Covered, true, nil},
		"a problem is not a death":        {agents{1: failing, 2: failing}, true, Covered, true, nil},
		"the leader's is dead":            {agents{1: silent, 2: fresh}, false, NoAgent, false, nil},
		"the leader's has stopped":        {agents{1: stopped, 2: fresh}, false, NoAgent, false, nil},
		"the other's is dead":             {agents{1: fresh, 2: silent}, false, Covered, false, nil},
		"the other's has stopped":         {agents{1: fresh, 2: stopped}, false, Covered, false, nil},
		"a retired broker's is dead":      {agents{1: fresh, 2: fresh, 3: silent}, false, Covered, true, nil},
		"a damaged heartbeat":             {agents{1: {Unreadable: errors.New("damaged")}, 2: fresh}, false, Covered, false, nil},
	} {
		e := sound()
		if test.elected {
			e.elect(&cluster.EpochEndOffset{Epoch: 3, End: 9400})
		}
		c := &collector{
			metadata: cluster.Metadata{Brokers: []int32{2, 1}}, partitions: []*partitionInfo{e.partitionInfo}, now: noon,
			agents: heartbeat.Agents{Now: noon, ByNode: test.agents},
		}
		r := c.report()
		require.Equal(t, test.state, r.Partitions[0].State, name)
		require.Equal(t, test.safe, r.Safe(), name)
		require.Equal(t, test.idle, r.Idle, name)
	}
}

func TestOnlyAnAgentsUploadsOutdateAHeartbeat(t *testing.T) {
	last := noon.Add(-time.Hour)
	// An entry's newest record was written, and the entry uploaded, so many minutes after the last heartbeat.
	type entry struct{ written, uploaded int }
	for name, test := range map[string]struct {
		entries []entry
		elected bool
		state   State
	}{
		"an earlier release":           {[]entry{{19, 20}, {49, 50}}, false, Covered},
		"the last leader's agent":      {[]entry{{19, 20}, {49, 50}}, true, NoAgent},
		"a dead agent's last uploads":  {[]entry{{2, 3}, {4, 5}}, false, NoAgent},
		"a backfill":                   {[]entry{{-2, -1}, {49, 50}}, false, NoAgent},
		"a slow backfill":              {[]entry{{-2, -1}, {9, 20}, {15, 50}}, false, NoAgent},
		"a backfill of future records": {[]entry{{90, 20}, {95, 50}}, false, NoAgent},
	} {
		m := &manifest.Manifest{}
		for _, e := range test.entries {
			m.Entries = append(m.Entries, manifest.Entry{
				Kind: manifest.Data, MaxTimestamp: last.Add(time.Duration(e.written) * time.Minute).UnixMilli(),
				Uploaded: last.Add(time.Duration(e.uploaded) * time.Minute),
			})
		}
		for _, stopped := range []bool{false, true} {
			e := sound()
			e.archived.followed = summarize(m, nil).followed
			if test.elected {
				e.elect(&cluster.EpochEndOffset{Epoch: 3, End: 9400})
			}
			beats := map[int32]heartbeat.Agent{1: {Beat: &heartbeat.Beat{Time: last, Stopped: stopped}}}
			c := &collector{
				metadata: cluster.Metadata{Brokers: []int32{1}}, partitions: []*partitionInfo{e.partitionInfo}, now: noon,
				agents: heartbeat.Agents{Now: noon, ByNode: beats},
			}
			r := c.report()
			require.Equal(t, test.state, r.Partitions[0].State, name)
			require.Equal(t, test.state == Covered, r.Safe(), name)
		}
	}
}
