package archivebroker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/replacetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

var secret = st.Batch{First: 1, Value: []byte("secret")}

func (r *fixture) eraseSecret() {
	replacetest.Erase(r.t, r.archive, layout.Partition{Topic: "orders", TopicID: r.topicID}, 1, 2)
}

func TestCachedRecordsAreNotServedAfterTheirErasureEvenInAnOutage(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, st.Records(0, 1), secret, st.Records(2, 3))
		c := r.connect()
		require.Contains(t, string(c.fetch(fetchOf(0))[0].RecordBatches), "secret")
		r.eraseSecret()
		r.store.Before(memstoretest.Fail(memstoretest.Get, "", errStore))
		time.Sleep(10 * time.Second)
		got := c.fetch(fetchOf(0))[0]
		require.Equal(t, kerr.KafkaStorageError.Code, got.ErrorCode)
		require.Empty(t, got.RecordBatches)

		r.store.Before(nil)
		require.Equal(t, st.Records(2, 3).Bytes(), c.fetch(fetchOf(1))[0].RecordBatches)
	})
}

func TestAColdReadDoesNotKeepErasedRecordsForAnIdleClient(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.slow(r.add(0, 0, st.Records(0, 1), secret, st.Records(2, 3)), time.Second, nil)
		c := r.connect()
		require.Empty(t, c.fetch(fetchOf(1))[0].RecordBatches)
		time.Sleep(time.Second) // the read ends, and its records wait
		r.store.Before(nil)
		r.eraseSecret()
		time.Sleep(coldMaxAge)
		require.Equal(t, st.Records(2, 3).Bytes(), c.fetch(fetchOf(1))[0].RecordBatches)
	})
}
