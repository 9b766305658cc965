package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

func TestTheCronJobReadsWhatTheBackfillEncrypts(t *testing.T) {
	t.Parallel()
	testenv.NeedsRoot(t)
	bucket, key := testenv.MinIO(t), keystest.New(t)
	all := render(t, minimalValues, "encryption", "{backfill: {enabled: true, claim: a}, verify: {enabled: true}}",
		fmt.Sprintf("config: {store: %q, brokers: null, encrypt_to: [%s]}\nagent: {enabled: false}", bucket.URL, key.Public),
		// Helm reads off as false.
		"config: {topics: [{match: profiles, encrypt_to: off, compression: off}]}")
	writer := newPod(t, all, "Job")
	require.NoError(t, os.CopyFS(writer.mounted(t, "/volume/kafka-log0"), os.DirFS(testenv.RecordedLogDir(t))))
	output(t, writer.command(bucket.Env))
	suffixes := map[string]int{}
	for object, err := range bucket.Open(t).List(t.Context(), "") {
		require.NoError(t, err)
		suffixes[filepath.Ext(object.Key)]++
	}
	require.Positive(t, suffixes[".age"])
	require.Positive(t, suffixes[".log"])

	reader := newPod(t, all, "CronJob")
	secret := reader.mounted(t, "/secrets/sediment-keys/team.key")
	write(t, secret, keystest.New(t).Secret)
	printed, err := reader.command(bucket.Env).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(printed), "encrypted to "+key.Public)
	write(t, secret, key.Secret)
	require.Contains(t, output(t, reader.command(bucket.Env)), "read and checked every byte of 19 entries")
}
