package offload_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/offload"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// twiceRestored has offsets 0 to 99 in a first archive and 100 to 199 in a second, and all of them in the brokers' tail.
type twiceRestored struct {
	*fixture
	archives [2]*manifest.Archive
	logs     [2]string
}

var lostTopic = layout.Partition{Topic: "t", TopicID: st.OtherTopicID}

func (f *fixture) restoreTwice(clones [2]bool) twiceRestored {
	r := twiceRestored{fixture: f}
	r.archives = [2]*manifest.Archive{archivetest.Open(f, f.store, "first"), archivetest.Open(f, f.store, "second")}
	r.logs[0] = archivetest.Add(f, r.archives[0], lostTopic, 0, segment(0).InEpoch(4))
	archivetest.Restore{From: r.archives[0], To: r.archives[1], Source: lostTopic, Target: lostTopic, Clone: clones[0]}.Link(f)
	r.logs[1] = archivetest.Add(f, r.archives[1], lostTopic, 100, segment(100).InEpoch(2))
	archivetest.Restore{
		From: r.archives[1], To: archivetest.Open(f, f.store, st.ClusterID), Clone: clones[1],
		Source: lostTopic, Target: layout.Partition{Topic: "t", TopicID: st.TopicID},
		Joints: []manifest.Joint{{Offset: 200, Horizon: 200}},
	}.Link(f)
	f.archiveFourSegments()
	return r
}

func (r twiceRestored) trimSource(i int, floor int64) {
	p := r.archives[i].Partition(lostTopic)
	m, err := p.Load(r.Context())
	require.NoError(r, err)
	_, err = p.Update(r.Context(), m, func(edit *manifest.Edit) error {
		_, err := edit.ExpireSealed(r.Context(), floor)
		return err
	})
	require.NoError(r, err)
}

func TestTheRestoredTailNeedsTheSameProof(t *testing.T) {
	for name, c := range map[string]struct {
		clones   [2]bool
		spoil    func(twiceRestored)
		logStart int64
		cause    offload.Cause
	}{
		"whole":                {logStart: 300},
		"a clone":              {clones: [2]bool{false, true}, cause: offload.Policy},
		"an adopted clone":     {clones: [2]bool{true, false}, cause: offload.Policy},
		"the oldest is absent": {spoil: func(r twiceRestored) { r.store.Remove(r.logs[0]) }, cause: offload.Damage},
		"the next is short":    {spoil: func(r twiceRestored) { r.store.Write(r.logs[1], []byte{1}) }, logStart: 100, cause: offload.Damage},
		"a manifest is lost": {cause: offload.Damage, spoil: func(r twiceRestored) {
			r.store.Remove(r.archives[0].Partition(lostTopic).Key(layout.ManifestName))
		}},
		"the source is trimmed": {spoil: func(r twiceRestored) { r.trimSource(0, 100) }, cause: offload.BelowFloor},
		"another has adopted it": {cause: offload.Policy, spoil: func(r twiceRestored) {
			other := archivetest.Open(r, r.store, "other")
			archivetest.Restore{From: r.archives[1], To: other, Source: lostTopic, Target: lostTopic}.Link(r)
		}},
		"it is sealed itself": {spoil: func(r twiceRestored) { r.edit((*manifest.Edit).Seal) }, cause: offload.Policy},
		"its log is another": {cause: offload.OtherLineage, spoil: func(r twiceRestored) {
			r.log.Replace(100, segment(100).InEpoch(1))
			r.write(r.log, 100)
			time.Sleep(2 * time.Hour)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				if r := f.restoreTwice(c.clones); c.spoil != nil {
					c.spoil(r)
				}
				f.requireRound(c.logStart, c.cause)
			})
		})
	}
}

func TestATailThatThePredecessorLacksIsAGap(t *testing.T) {
	for name, first := range map[string]int64{"before its start": 100, "inside it": 0} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				lost := archivetest.Open(f, f.store, "lost")
				archivetest.Add(f, lost, lostTopic, first, segment(first))
				archivetest.Add(f, lost, lostTopic, 200, segment(200))
				archivetest.Restore{
					From: lost, To: archivetest.Open(f, f.store, st.ClusterID),
					Source: lostTopic, Target: layout.Partition{Topic: "t", TopicID: st.TopicID},
					Joints: []manifest.Joint{{Offset: 300, Horizon: 300}},
				}.Link(f)
				f.archiveFourSegments()
				f.requireRound(100-first, offload.Gap)
			})
		})
	}
}
