package doctor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestTheArchiveOfARestoredCluster(t *testing.T) {
	s, id := memstoretest.New(), layout.Partition{Topic: "orders", TopicID: st.TopicID}
	from, to := archivetest.Open(t, s, "lost"), archivetest.Open(t, s, "new")
	archivetest.Add(t, from, id, 0, st.Records(0, 10))
	archivetest.Restore{From: from, To: to, Source: id, Target: id}.Link(t)
	check := func(clusterID string, want Result, detail string) {
		t.Helper()
		c := &checker{Options: Options{Claim: manifest.Claim{Cluster: "lost"}}, store: s, metadata: &cluster.Metadata{ClusterID: clusterID}}
		found := c.checkArchive(t.Context())
		require.Contains(t, found.Detail, detail)
		require.Equal(t, want, found.Result)
	}
	check("new", OK, "new, with history in lost")
	check("lost", Warning, "new has adopted topics of lost")

	_, err := to.Update(t.Context(), func(r *manifest.ArchiveRecord) error {
		r.Succession.Clones = []string{"gone"}
		return nil
	})
	require.NoError(t, err)
	check("new", Warning, "archive gone, which cannot be opened")

	_, err = to.Update(t.Context(), func(r *manifest.ArchiveRecord) error {
		r.Succession.Restoring = []string{"payments"}
		return nil
	})
	require.NoError(t, err)
	check("new", Warning, "has not finished with payments")
}
