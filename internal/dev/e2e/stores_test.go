package e2e

import (
	"crypto/md5"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// remoteStores are those with a server.
var remoteStores = map[string]func(testing.TB) testenv.Bucket{"s3": testenv.MinIO, "azure": testenv.Azurite, "gcs": testenv.GCS}

func TestArchivesWhatRetentionDeletes(t *testing.T) {
	t.Parallel()
	t.Run("file", func(t *testing.T) { testArchivesWhatRetentionDeletes(t, testenv.Directory) })
	for name, bucket := range remoteStores {
		t.Run(name, func(t *testing.T) { testArchivesWhatRetentionDeletes(t, bucket) })
	}
}

func testArchivesWhatRetentionDeletes(t *testing.T, bucket func(testing.TB) testenv.Bucket) {
	t.Parallel()
	r := newRig(t, bucket(t))
	p := r.newPartition("orders", configs{"segment.bytes": "512000", "retention.bytes": "512000", "file.delete.delay.ms": "3000"})
	agent := r.startAgent()
	p.waitArchived(0)

	p.produce(5000)
	waitFor(t, "the broker is deleting", func() bool { return p.logStart() > 0 })
	p.produce(5000)
	p.expire() // the last segment is rolled and deleted in one step
	p.waitArchived(10_000)
	agent.stop()

	p.requireCopy(10_000)
	require.EqualValues(t, 10_000, p.archived().Records)
	entries, segments := p.entries(), p.segments()
	require.GreaterOrEqual(t, len(segments), 20)
	require.Len(t, entries, len(segments))
	dir := partitionDir(r.kafka.ID, p)
	for i, entry := range entries {
		require.Regexp(t, fmt.Sprintf(`^%s%020d\.\d+-[0-9a-f]{16}\.log$`, regexp.QuoteMeta(dir), segments[i].base), entry.Key)
	}
	require.Len(t, keys(t, r.bucket), 3*len(entries)+3, "three objects for each entry, a manifest and two records of the catalog")
	requireKafkaReads(t, r.download(entries), entries)
}

// partitionDir works out a partition's prefix from the format's description.
func partitionDir(cluster string, p *partition) string {
	hash := md5.Sum(fmt.Appendf(nil, "%s-%s-%d", cluster, p.topic, p.index))
	_, id, _ := strings.Cut(string(readFile(p.t, p.dir()+"/partition.metadata")), "topic_id: ")
	return fmt.Sprintf("%05b/%s/%s/%s/%d/", hash[0]>>3, cluster, p.topic, strings.TrimSpace(id), p.index)
}

func TestCreateBucket(t *testing.T) {
	t.Parallel()
	for name, bucket := range remoteStores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			missing := bucket(t)
			address, err := url.Parse(missing.URL)
			require.NoError(t, err)
			address.Host += "-new"
			missing.URL = address.String()
			r := newRig(t, missing)
			p := r.newPartition("orders", nil)
			p.produce(150)

			start(t, r.agentCommand()).wait().failed(t, 1, address.Host, "no such bucket", "--create-bucket")

			r.startAgent("--create-bucket")
			p.waitArchived(p.rolled())
			p.requireCopy(p.rolled())
		})
	}
}
