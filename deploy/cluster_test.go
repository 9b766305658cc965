package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const recordsEach = 50

// twoBrokers each lead one partition of the topic orders.
type twoBrokers struct{ *testenv.Cluster }

func startTwoBrokers(t *testing.T) twoBrokers {
	t.Helper()
	c := testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 2})
	require.NoError(t, c.CreateTopic(t.Context(), "orders", 2, nil))
	var records []*kgo.Record
	for i := range 2 * recordsEach {
		records = append(records, &kgo.Record{Topic: "orders", Partition: int32(i % 2), Value: fmt.Append(nil, "order ", i)})
	}
	require.NoError(t, c.Client.ProduceSync(t.Context(), records...).FirstErr())
	eventually(t, func(collect *assert.CollectT) {
		for _, b := range c.Brokers {
			checkpoint, _ := os.ReadFile(filepath.Join(b.LogDirs[0], "replication-offset-checkpoint"))
			assert.Equal(collect, 2, strings.Count(string(checkpoint), fmt.Sprintf(" %d\n", recordsEach)))
		}
	})
	return twoBrokers{c}
}

// copyLogDir makes a copy of a broker's log directory appear at once, as a mounted volume does.
func copyLogDir(t *testing.T, b *testenv.Broker, path string) {
	t.Helper()
	staged := filepath.Join(t.TempDir(), "copy")
	for _, name := range []string{"orders-0", "orders-1"} {
		require.NoError(t, os.CopyFS(filepath.Join(staged, name), os.DirFS(filepath.Join(b.LogDirs[0], name))))
	}
	for _, name := range []string{"meta.properties", "replication-offset-checkpoint"} {
		write(t, filepath.Join(staged, name), read(t, filepath.Join(b.LogDirs[0], name)))
	}
	output(t, exec.Command("chown", "-R", "1001:0", staged))
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.Rename(staged, path))
}

// awaitArchived waits until the bucket has so many of the records.
func awaitArchived(t *testing.T, bucket testenv.Bucket, records int) {
	t.Helper()
	program := testenv.StaticProgram(t)
	eventually(t, func(c *assert.CollectT) {
		printed, err := exec.Command(program, "consume", "--store", bucket.URL, "--topic", "orders").CombinedOutput()
		require.NoError(c, err, "%s", printed)
		require.Equal(c, records, strings.Count(string(printed), "order "))
	})
}
