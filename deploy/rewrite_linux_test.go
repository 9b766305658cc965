package deploy

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestTheShardsRepackAndEraseOnlyWithYes(t *testing.T) {
	t.Parallel()
	testenv.NeedsRoot(t)
	bucket, key, dir := testenv.MinIO(t), keystest.New(t), st.NewDir(t, st.ClusterID, 1)
	for index := range int32(2) {
		p := dir.Partition("profiles", index, st.TopicID)
		p.Append(0, st.Records(0, 2))
		p.Append(2, st.Records(2, 3))
		p.SetHighWatermark(3)
	}
	sediment := func(args ...string) string {
		return output(t, exec.Command(testenv.StaticProgram(t), append(args, "--store", bucket.URL)...))
	}
	keys := func() (all []string) {
		for object, err := range bucket.Open(t).List(t.Context(), "") {
			require.NoError(t, err)
			all = append(all, object.Key)
		}
		return all
	}
	sediment("backfill", "--log-dir", dir.Path, "--encrypt-to", key.Public)

	for _, command := range []string{"repack", "erase"} {
		for _, yes := range []bool{false, true} {
			all := render(t, minimalValues, command,
				fmt.Sprintf("config: {store: %q, encrypt_to: [%s], topics: [{match: a, local_retention: 1h}]}", bucket.URL, key.Public),
				fmt.Sprintf("%s: {'yes': %t, shards: 2, fileSecrets: [k], config: {identity_file: /secrets/k/k}}", command, yes))
			p, before := newPod(t, all, "CronJob"), keys()
			write(t, p.mounted(t, "/secrets/k/k"), key.Secret)
			if command == "erase" {
				write(t, p.mounted(t, "/secrets/sediment-erase-keys/keys"), "k1\n")
			}
			printed, failed := p.runShards(t, all, bucket.Env)
			require.Zero(t, failed, printed)
			require.Equal(t, yes, !slices.Equal(before, keys()), printed)
		}
	}
	require.Contains(t, sediment("verify", "--deep", "--identity-file", write(t, t.TempDir()+"/key", key.Secret)), "of 2 entries")
	for _, index := range []string{"0", "1"} {
		require.Equal(t, "value 0\nvalue 2\n",
			sediment("consume", "--topic", "profiles", "--partition", index, "--identity-file", write(t, t.TempDir()+"/key", key.Secret)))
	}
}
