package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// damage is a flipped bit in the middle of a partition's second segment.
type damage struct {
	batch
	segment segment
}

func (p *partition) damage() damage {
	s := p.segments()[1]
	all := batches(readFile(p.t, s.path))
	d := damage{all[len(all)/2], s}
	d.flip(p.t)
	return d
}

// flip reaches the broker's own file, through the link.
func (d damage) flip(t *testing.T) { flipBit(t, d.segment.path, d.position+500) }

func (d damage) message(p *partition) string {
	return fmt.Sprintf("%s: damaged batch at position %d (offset %d)", filepath.Join(p.dir(), filepath.Base(d.segment.path)), d.position, d.first)
}

func TestDamageHoldsOnlyItsPartition(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	partitions := r.newTopic("orders", 2, nil)
	damaged, healthy := partitions[0], partitions[1]
	damaged.produce(450)
	d := damaged.damage()

	agent := r.startAgent()
	problem := agent.waitStatus("/healthz", http.StatusServiceUnavailable)
	require.Contains(t, problem, d.message(damaged))
	require.Contains(t, problem, "a backfill from another replica")
	agent.waitLog(d.message(damaged))

	healthy.produce(450)
	healthy.waitArchived(healthy.rolled())
	healthy.requireCopy(healthy.rolled())
	damaged.requireCopy(d.first)
	require.EqualValues(t, 1, agent.metric("damaged_segments_total"))
	require.EqualValues(t, 1, agent.metric("partitions_failing"))

	d.flip(t)
	damaged.waitArchived(damaged.rolled())
	damaged.requireCopy(damaged.rolled())
	agent.waitStatus("/healthz", http.StatusOK)
}

func TestBackfillGoesOnPastDamageAndFillsItLater(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	partitions := r.newTopic("orders", 2, nil)
	for _, p := range partitions {
		p.produce(450)
		p.waitCheckpointed()
	}
	damaged, healthy := partitions[0], partitions[1]
	d := damaged.damage()

	r.startBackfill().wait().failed(t, 1, d.message(damaged), "1 partition of 2")
	healthy.requireCopy(450)
	require.Equal(t, [][2]int64{{d.first, damaged.segments()[2].base}}, damaged.archived().Gaps)
	r.read("verify", "--deep").ok(t)

	d.flip(t) // as another replica would have it
	r.startBackfill().wait().ok(t)
	damaged.requireCopy(450)
}
