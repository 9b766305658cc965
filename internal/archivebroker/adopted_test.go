package archivebroker

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// adoptUpTo150 has the broker serve a new archive. The lost cluster was truncated once, and had reached epoch 7.
func (r *fixture) adoptUpTo150() {
	r.addBeforeElection()
	r.truncate(7, 100)
	r.add(0, 100, st.Records(100, 200).InEpoch(7))
	restore := archivetest.Restore{From: r.archive, Source: r.first(), Joints: []manifest.Joint{{Offset: 150, Horizon: 200}}}
	r.archive, r.topicID = archivetest.Open(r.t, r.store, "restored"), st.OtherTopicID
	restore.To, restore.Target = r.archive, r.first()
	restore.Link(r.t)
	r.start(Options{}, archive.ReaderOptions{})
}

func TestAReaderOfAdoptedHistoryIsNeitherTruncatedNorLeftFenced(t *testing.T) {
	for name, after := range map[string]func(*fixture){
		"nothing is archived yet": func(*fixture) {},
		"the same epoch goes on":  func(r *fixture) { r.add(0, 150, st.Records(150, 160)) },
		"a later epoch follows":   func(r *fixture) { r.add(0, 150, st.Records(150, 160).InEpoch(2)) },
		"a gap follows the joint": func(r *fixture) { r.add(0, 170, st.Records(170, 180).InEpoch(2)) },
		"truncated at the joint":  func(r *fixture) { r.add(0, 150, st.Records(150, 160)); r.truncate(3, 150) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, Options{}, func(t *testing.T, r *fixture) {
				r.adoptUpTo150()
				after(r)
				c := r.connect()
				epoch := c.leaderEpoch()
				require.LessOrEqual(t, epoch, int32(3), "the lost cluster's epochs do not show")
				for _, offset := range []int64{0, 100, 149} {
					got := c.fetchIn(epoch, 0, offset)
					require.Zero(t, got.ErrorCode)
					require.EqualValues(t, -1, got.DivergingEpoch.EndOffset)
					for b := range segment.Split(got.RecordBatches, offset) {
						require.Zero(t, b.LeaderEpoch())
						require.LessOrEqual(t, b.End, int64(150))
					}
				}
				atJoint := c.fetchIn(epoch, 0, 150)
				require.NotEqual(t, kerr.FencedLeaderEpoch.Code, atJoint.ErrorCode)
				require.EqualValues(t, -1, atJoint.DivergingEpoch.EndOffset)
				end := c.endOfEpoch(epoch, 0)
				require.Zero(t, end.ErrorCode)
				require.Zero(t, end.LeaderEpoch)
				require.GreaterOrEqual(t, end.EndOffset, int64(150))
			})
		})
	}
}
