package uploader

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/store"
)

func TestCountingKeepsTheListingOfFolders(t *testing.T) {
	counters := func() *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "total"}, []string{"operation"})
	}
	m, s := &metrics{storeRequests: counters(), storeErrors: counters()}, memstoretest.New()
	s.Write("a/b", nil)
	lister, ok := m.count(s).(store.FolderLister)
	require.True(t, ok)
	var keys []string
	for object, err := range lister.ListFolder(t.Context(), "") {
		require.NoError(t, err)
		keys = append(keys, object.Key)
	}
	require.Equal(t, []string{"a/"}, keys)
	require.EqualValues(t, 1, testutil.ToFloat64(m.storeRequests.WithLabelValues("list")))

	require.NotImplements(t, (*store.FolderLister)(nil), m.count(struct{ store.Store }{s}))
}
