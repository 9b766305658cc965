package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestBackfillUploadsAgainWhatGCAborts(t *testing.T) {
	dir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
	p := dir.Partition("orders", 0, segmenttest.TopicID)
	for offset := range int64(9) { // more than one part
		p.Append(0, segmenttest.Batch{First: offset, Value: make([]byte, 1<<20)})
	}
	p.SetHighWatermark(9)
	completesUpload := func(r testenv.Request) bool {
		return r.Method == http.MethodPost && r.URL.Query().Has("uploadId") || r.URL.Query().Get("comp") == "blocklist"
	}
	for name, newBucket := range map[string]func(testing.TB) testenv.Bucket{"s3": testenv.MinIO, "azure": testenv.Azurite} {
		t.Run(name, func(t *testing.T) {
			bucket := newBucket(t)
			proxy := testenv.NewProxy(t, bucket)
			sweeps := proxy.Inject(testenv.Rule{Times: 1, Match: completesUpload, Fault: func(e *testenv.Exchange) {
				assert.Contains(t, sediment(t, "gc", "--store", bucket.URL).stdout, "no manifest names them")
				e.Pass()
			}})
			require.Contains(t, sediment(t, "backfill", "--log-dir", dir.Path, "--store", proxy.Bucket.URL).ok(t), "Copied 9 records")
			require.Equal(t, 1, sweeps())
			require.Contains(t, sediment(t, "verify", "--deep", "--store", bucket.URL).ok(t), "1 entry, 9.0 MiB")
			require.Equal(t, "Nothing to delete.\n", sediment(t, "gc", "--store", bucket.URL).ok(t))
		})
	}
}
