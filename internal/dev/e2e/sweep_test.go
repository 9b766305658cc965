package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// completesUpload matches the last request of an upload in parts, to S3 or to Azure.
func completesUpload(r testenv.Request) bool {
	query := r.URL.Query()
	return r.Method == http.MethodPost && query.Has("uploadId") || r.Method == http.MethodPut && query.Get("comp") == "blocklist"
}

func TestUnfinishedUploadIsSwept(t *testing.T) {
	onS3AndAzure(t, func(t *testing.T, r *rig) {
		p := r.newPartition("orders", configs{"segment.bytes": "9000000"}) // more than one part
		p.produce(9000)
		p.waitCheckpointed()
		proxy := r.proxy()
		killMidway := func() {
			completions := proxy.Inject(testenv.Rule{Match: completesUpload, Fault: testenv.Silence})
			backfill := r.startBackfill()
			waitFor(t, "all parts are uploaded", func() bool { return completions() > 0 })
			backfill.kill()
			proxy.Heal()
			require.Len(t, unfinished(t, r.bucket), 1)
		}

		killMidway()
		require.Contains(t, r.read("gc", "--dry-run").ok(t), "no manifest names them")
		require.Len(t, unfinished(t, r.bucket), 1)
		r.read("gc").ok(t)
		require.Empty(t, unfinished(t, r.bucket))

		killMidway()
		agent := r.startRetentionAgent("--sweep-interval", "1s", "--max-upload-interval", "1s")
		agent.waitFor("it has swept", func() bool { return len(unfinished(t, r.bucket)) == 0 })
		// What the backfills did upload of the active segment goes once the archive has those records.
		p.waitRange(0, p.end)
		r.waitOnlyNamed()
	})
}
