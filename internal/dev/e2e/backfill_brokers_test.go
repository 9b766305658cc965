package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
)

// fetchBackfill runs a backfill from the brokers. Flags that name brokers replace the rig's.
func (r *rig) fetchBackfill(flags ...string) result {
	r.t.Helper()
	if !slices.Contains(flags, "--brokers") {
		flags = append(flags, "--brokers", strings.Join(r.kafka.Bootstrap(), ","))
	}
	return sediment(r.t, append([]string{"backfill", "--from-brokers", "--config", r.settings()}, flags...)...)
}

// storedLog returns the bytes of all the partition's entries, of which none may be a gap.
func (p *partition) storedLog() (log []byte) {
	p.t.Helper()
	for _, entry := range p.entries() {
		require.NotEqual(p.t, "gap", entry.Kind)
		if entry.Kind == "data" {
			log = append(log, p.rig.object(entry.Key)...)
		}
	}
	return log
}

// produceTransactions writes one that commits and one that aborts, each over several segments, and then plain records.
func (p *partition) produceTransactions() {
	producer := p.rig.kafka.NewClient(p.t, kgo.TransactionalID(p.String()), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		require.NoError(p.t, producer.BeginTransaction())
		first := p.end
		p.produceWith(producer, 150)
		require.NoError(p.t, producer.EndTransaction(p.t.Context(), outcome))
		for offset := first; outcome == kgo.TryAbort && offset < p.end; offset++ {
			delete(p.acknowledged, offset)
		}
		p.waitMarkers()
	}
	p.produce(150)
}

func TestABackfillFromBrokersTakesInHistoryThatIsOnlyRemote(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.TieredKafka(t), testenv.MinIO(t))
	r.kafka.CreateTieredTopic(t, r.prefix+"orders", 2, nil)
	partitions := []*partition{r.partition(r.prefix+"orders", 0), r.partition(r.prefix+"orders", 1)}
	for _, p := range partitions {
		p.produceTransactions()
		p.waitCheckpointed()
	}
	fromDisk := r.withStore(t, testenv.Directory(t))
	fromDisk.startBackfill().wait().ok(t)
	localStarts := r.kafka.DropLocalSegments(t, r.prefix+"orders")

	// An agent can archive only what is still on the disk.
	r.startAgent("--max-upload-interval", "100ms")
	for _, p := range partitions {
		require.Greater(t, localStarts[p.index], int64(302), "both transactions are only remote")
		p.waitRange(localStarts[p.index], p.end)
	}
	require.Equal(t, 1, r.coverage().status)

	require.Contains(t, r.fetchBackfill("--dry-run").ok(t), "Would copy about 2 entries")
	require.Equal(t, localStarts[0], partitions[0].archived().Start)
	r.fetchBackfill().ok(t)
	r.coverage().is(true, map[string]coverage.State{
		partitions[0].String(): coverage.Covered, partitions[1].String(): coverage.Covered,
	})
	require.Contains(t, r.fetchBackfill().ok(t), "Copied 0 records")

	onlyFetched := r.withStore(t, testenv.Directory(t))
	require.Contains(t, onlyFetched.fetchBackfill("--upload-rate", "unlimited").ok(t), "Copied 900 records in 2 entries")
	for _, p := range partitions {
		p.requireCopy(p.end)
		_, values := p.consumed("--partition", fmt.Sprint(p.index))
		require.True(t, maps.EqualFunc(p.acknowledged, values, bytes.Equal), "a reader gets what was committed, and nothing that was aborted")
		require.True(t, bytes.Equal(p.in(fromDisk).storedLog(), p.in(onlyFetched).storedLog()), "Fetch and the disk differ")
	}
}

func TestFetchAndTheDiskAgreeOnACompactedLogAndOnALogStartInsideABatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	cut := r.newPartition("cut", nil)
	cut.produce(250)
	inside := batches(readFile(t, cut.segments()[1].path))[0].first + 1
	cut.deleteRecords(inside)

	compacted := r.newPartition("compacted", configs{"min.cleanable.dirty.ratio": "0.001"})
	compacted.keys = 70
	compacted.produceTransactions()
	compacted.configure("cleanup.policy", "compact")
	waitFor(t, "the cleaner has been through the log", func() bool {
		checkpoint, _ := os.ReadFile(filepath.Join(compacted.dir(), "..", "cleaner-offset-checkpoint")) // it may not exist yet
		return bytes.Contains(checkpoint, fmt.Appendf(nil, "\n%s 0 %d\n", compacted.topic, compacted.rolled()))
	})
	cut.waitCheckpointed()
	compacted.waitCheckpointed()

	fromDisk := r.withStore(t, testenv.Directory(t))
	fromDisk.startBackfill().wait().ok(t)
	r.fetchBackfill().ok(t)
	r.read("verify", "--deep").ok(t)
	require.Equal(t, inside, cut.archived().Start)
	require.Less(t, compacted.archived().Records, int64(250))
	for _, p := range []*partition{cut, compacted} {
		require.Equal(t, p.in(fromDisk).extent(), p.extent())
		require.True(t, bytes.Equal(p.in(fromDisk).storedLog(), p.storedLog()), "Fetch and the disk differ in %s", p)
	}
}

func (k securedKafka) testBackfillFromBrokers(t *testing.T) {
	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(10)
	r.fetchBackfill(k.bySCRAM(t, noACLUser)...).failed(t, 1, "list no topic", "Describe")
	r.fetchBackfill(k.bySCRAM(t, agentUser)...).failed(t, 1, "needs Read on topic "+p.topic)
	r.fetchBackfill(k.bySCRAM(t, readerUser)...).ok(t)
	p.requireCopy(p.end)
}
