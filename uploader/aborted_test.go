package uploader

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

func (f *fixture) abortOnce(suffix string) {
	f.store.Before(memstoretest.Once(memstoretest.Put, suffix, func() error { return store.ErrAborted }))
}

func TestABackfillRepeatsAnAbortedUpload(t *testing.T) {
	for object, suffix := range map[string]string{"log": layout.LogSuffix, "index": layout.IndexSuffix, "page": ".json"} {
		t.Run(object, func(t *testing.T) {
			f := newFixture(t)
			var offsets []int64
			for i := range int64(70) { // enough entries for a page
				offsets = append(offsets, 10*i)
			}
			f.write(0, offsets...)
			f.abortOnce(suffix)
			require.NoError(t, f.backfill().Err)
			f.requireBytes(st.Run(0, 690, 10))
			require.NotEmpty(t, f.manifest().Pages)
		})
	}
}

func TestAnAbortedUploadIsNoProblemForTheAgent(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		f.abortOnce(layout.LogSuffix)
		agent := f.leading(110)
		f.awaitShape("0-100")
		agent.awaitMetric(agent.metrics.failures, 1)
		require.NotContains(t, f.lines.String(), `"level":"error"`)
		require.Zero(t, testutil.ToFloat64(agent.metrics.storeErrors.WithLabelValues("put")))
	})
}
