package restore

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// planned returns a job and a topic whose plan is not saved yet.
func (f *fixture) planned() (*job, *Topic) {
	p := plan{Format: planFormat, Method: byProducing, Topic: orders.Topic, TopicID: orders.TopicID, Partitions: make([]partitionPlan, 1)}
	return newJob(f.archive, f.options), &Topic{Name: orders.Topic, targetID: segmenttest.OtherTopicID, plan: p}
}

func markDone(p *plan) { p.Done = true }

func TestAmendingAPlanPausesAfterAConflictAndGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		j, topic := f.planned()
		require.NoError(t, j.savePlan(t.Context(), topic))

		var writes []time.Time
		f.store.Before(func(_ context.Context, op memstoretest.Op, _ string) error {
			if op != memstoretest.PutIf {
				return nil
			}
			writes = append(writes, time.Now())
			require.LessOrEqual(t, len(writes), versioned.MaxAttempts)
			return store.ErrConflict
		})
		require.ErrorIs(t, j.updatePlan(t.Context(), topic, markDone), store.ErrConflict)
		require.Len(t, writes, versioned.MaxAttempts)
		require.Greater(t, writes[len(writes)-1].Sub(writes[0]), time.Second)
		require.False(t, topic.plan.Done)
	})
}

func TestAPlanWhoseAnswerIsLostIsReadBack(t *testing.T) {
	for _, answer := range []error{io.ErrUnexpectedEOF, store.ErrConflict} {
		f := newFixture(t)
		j, topic := f.planned()
		f.store.After(memstoretest.Fail(memstoretest.PutIf, ".json", answer))
		require.NoError(t, j.savePlan(t.Context(), topic))
		require.True(t, topic.plan.saved)

		lost := manifest.Range{First: 3, End: 5}
		require.NoError(t, j.updatePlan(t.Context(), topic, func(p *plan) {
			p.Partitions[0].Damaged = append(p.Partitions[0].Damaged, lost)
		}))
		stored, err := j.loadPlan(t.Context(), topic.targetID)
		require.NoError(t, err)
		require.Equal(t, []manifest.Range{lost}, stored.Partitions[0].Damaged, "the change is made once")
		require.Equal(t, stored, topic.plan)
	}
}

func TestARemovedPlanIsNotWrittenAgain(t *testing.T) {
	f := newFixture(t)
	j, topic := f.planned()
	require.NoError(t, j.savePlan(t.Context(), topic))
	f.store.Remove(j.planKey(topic.targetID))
	require.ErrorContains(t, j.updatePlan(t.Context(), topic, markDone), "removed from the catalog")
	require.Nil(t, f.store.Read(j.planKey(topic.targetID)))
}
