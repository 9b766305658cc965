package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	"github.com/sediment-kafka/sediment/manifest"
)

var pinterestUploader = flag.Bool("pinterest", false, "run Pinterest's own uploader, as make test-pinterest does")

// layOut puts segments and their indexes into a bucket, as Pinterest's uploader would.
func (p *partition) layOut(bucket testenv.Bucket, folder string, segments ...segment) {
	s := bucket.Open(p.t)
	for _, linked := range segments {
		for _, suffix := range []string{".index", ".log"} {
			name := strings.TrimSuffix(path.Base(linked.path), ".log") + suffix
			data := readFile(p.t, path.Join(p.dir(), name))
			require.NoError(p.t, s.Put(p.t.Context(), path.Join(folder, p.String(), name), bytes.NewReader(data), int64(len(data))))
		}
	}
}

// importFrom runs an import that joins the live topics.
func (r *rig) importFrom(bucket testenv.Bucket, flags ...string) result {
	r.t.Helper()
	return sediment(r.t, append([]string{
		"backfill", "--from-pinterest", bucket.URL, "--store", r.storeURL, "--brokers", strings.Join(r.kafka.Bootstrap(), ","),
	}, flags...)...)
}

// dropBelow has Kafka delete the segments below an offset.
func (p *partition) dropBelow(offset int64) {
	p.deleteRecords(offset)
	waitFor(p.t, fmt.Sprint("the broker has deleted the old segments of ", p), func() bool {
		return baseOf(p.t, glob(p.t, p.dir(), "*.log")[0]) > offset-100
	})
}

func requireOnlyReads(t *testing.T, proxy *testenv.Proxy) {
	require.NotEmpty(t, proxy.Requests())
	for _, request := range proxy.Requests() {
		require.Contains(t, []string{http.MethodGet, http.MethodHead}, request.Method, request.URL)
	}
}

func TestAnImportFromPinterestsLayoutJoinsTheLiveTopic(t *testing.T) {
	t.Parallel()
	r, source := newRig(t, testenv.Directory(t)), testenv.MinIO(t)
	proxy := testenv.NewProxy(t, source)

	// An earlier topic of that name has left a segment, and another topic is gone for good.
	former, gone := r.newPartition("orders", nil), r.newPartition("gone", nil)
	former.produce(350)
	gone.produce(10)
	former.layOut(source, "prod", former.segments()[2])
	gone.layOut(source, "prod", gone.segments()...)
	former.deleteTopic()
	gone.deleteTopic()
	r.importFrom(proxy.Bucket).failed(t, 1, "another cluster's", gone.topic)

	p := r.newPartition("orders", nil)
	p.produce(650)
	segments := p.segments()
	p.layOut(source, "01/prod", segments[:2]...)
	p.layOut(source, "011/prod", segments[1:5]...)
	third := batches(readFile(t, segments[2].path))
	inside := 1
	for third[inside].first == third[inside-1].first+1 {
		inside++
	}
	p.dropBelow(third[inside].first - 1) // inside a batch, so that the agent sets a floor
	agent := r.startAgent("--max-upload-interval", "100ms")
	p.waitArchived(p.end)

	// --cluster chooses in the bucket, and the history still goes into the agent's archive.
	first := r.importFrom(proxy.Bucket, "--cluster", "prod")
	first.failed(t, 1, "imported only history 2 of 2", "have different records", gone.String()+": the brokers have no such topic")
	require.Contains(t, first.stdout, "--include-deleted copies them")
	again := []string{"--topic", p.topic, "--history", "newest", "--include-deleted"}
	require.Regexp(t, "Would copy [23] entries", r.importFrom(proxy.Bucket, append(again, "--dry-run")...).ok(t))
	require.Regexp(t, "in [23] entries", r.importFrom(proxy.Bucket, again...).ok(t))
	p.requireCopy(p.end)
	require.Equal(t, countUp(0, p.end), p.consumeOffsets())
	require.Contains(t, r.importFrom(proxy.Bucket, again...).ok(t), "Copied 0 records")

	// Without brokers, the earlier topic and the deleted one are kept too, and the name still means the live one.
	sediment(t, "backfill", "--from-pinterest", proxy.Bucket.URL, "--store", r.storeURL,
		"--cluster", r.kafka.ID, "--pinterest-cluster", "prod", "--history", "oldest").ok(t)
	r.gc().ok(t)
	former.id = pinterest.TopicID
	require.Equal(t, former.segments()[2].base, former.archived().Start)
	require.Equal(t, manifest.Live, former.record().State)
	for topic, end := range map[string]int64{p.topic: p.end, gone.topic: gone.end} {
		printed := r.read("consume", "--topic", topic, "--format", "json", "--encoding", "base64").ok(t)
		require.Equal(t, countUp(0, end), printedOffsets(t, printed)[0])
	}
	agent.stop()

	r.read("upgrade", "--yes").ok(t)
	r.read("erase", "--topic", p.topic, "--topic-id", pinterest.TopicID, "--key", "k", "--yes").ok(t)
	require.Contains(t, r.importFrom(proxy.Bucket, again...).ok(t), "run that erasure again")
	requireOnlyReads(t, proxy)
}

func TestAnImportFromPinterestsLayoutHasNoGapWhereCompactionLeftNothing(t *testing.T) {
	t.Parallel()
	r, source := newRig(t, testenv.Directory(t)), testenv.Directory(t)
	p := r.newPartition("profiles", configs{"min.cleanable.dirty.ratio": "0"})
	p.keys = 10
	p.produce(450)
	segments := p.segments()
	p.layOut(source, "prod", segments[0], segments[2])
	p.configure("cleanup.policy", "compact")
	waitFor(t, "compaction has emptied the first segments", func() bool {
		for _, file := range glob(t, p.dir(), "*.log") {
			data, _ := os.ReadFile(file) // the cleaner may have replaced it
			if found := batches(data); len(found) > 0 && found[0].first < segments[3].base {
				return false
			}
		}
		return len(glob(t, p.dir(), "*.swap")) == 0
	})

	require.NotContains(t, r.importFrom(source).ok(t), "gap")
	require.Empty(t, p.archived().Gaps)
	require.Equal(t, segments[3].base, p.archived().End)
	r.read("verify", "--deep").ok(t)
}

// waitUploaded waits until the uploader has put every rolled segment under an entropy prefix of so many bits.
func (p *partition) waitUploaded(bucket testenv.Bucket, bits int) {
	waitFor(p.t, fmt.Sprint("Pinterest's uploader has uploaded ", p), func() bool {
		uploaded := slices.DeleteFunc(keys(p.t, bucket), func(key string) bool {
			entropy, _, found := strings.Cut(key, "prod/"+p.String()+"/")
			return !found || len(strings.TrimSuffix(entropy, "/")) != bits
		})
		return !slices.ContainsFunc(p.segments(), func(s segment) bool {
			isIt := func(key string) bool { return path.Base(key) == path.Base(s.path) }
			return s.base >= p.logStart() && s.base < p.rolled() && !slices.ContainsFunc(uploaded, isIt)
		})
	})
}

// abortAndCommit writes a transaction that aborts and one that commits. Only the latter stays acknowledged.
func (p *partition) abortAndCommit(producer *kgo.Client) {
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		require.NoError(p.t, producer.BeginTransaction())
		p.produceWith(producer, 120)
		require.NoError(p.t, producer.EndTransaction(p.t.Context(), outcome))
		p.waitMarkers()
		for offset := p.end - 120; outcome == kgo.TryAbort && offset < p.end; offset++ {
			delete(p.acknowledged, offset)
		}
	}
}

func TestPinterestsOwnUploader(t *testing.T) {
	if !*pinterestUploader {
		t.Skip("make test-pinterest runs it")
	}
	r, source := newRigOn(t, testenv.NewKafka(t, testenv.KafkaOptions{}), testenv.MinIO(t)), testenv.MinIO(t)
	partitions := r.newTopic("orders", 3, nil)
	producer := r.kafka.NewClient(t, kgo.TransactionalID("orders"), kgo.TransactionTimeout(2*waitTimeout))

	// It starts without entropy, and is then given some. That makes it upload again what the broker still has.
	for _, bits := range []int{0, 5} {
		uploader := r.kafka.StartPinterestUploader(t, testenv.PinterestUploader{
			Broker: r.kafka.Brokers[0], Bucket: source, Cluster: "prod", EntropyBits: bits,
		})
		for _, p := range partitions {
			p.produce(200)
			p.waitUploaded(source, bits)
			p.abortAndCommit(producer)
			p.produce(300)
			p.waitUploaded(source, bits)
			segments := p.segments()
			p.dropBelow(segments[len(segments)-3].base)
		}
		uploader.Kill()
	}
	agent := r.startAgent("--max-upload-interval", "100ms")
	for _, p := range partitions {
		p.produce(150)
		p.waitArchived(p.end)
		require.Equal(t, p.logStart(), p.archived().Start)
	}

	proxy := testenv.NewProxy(t, source)
	require.Contains(t, r.importFrom(proxy.Bucket, "--dry-run").ok(t), "from 3 of 3 partitions")
	t.Log(r.importFrom(proxy.Bucket).ok(t))
	require.Contains(t, r.importFrom(proxy.Bucket).ok(t), "Copied 0 records")
	requireOnlyReads(t, proxy)
	for _, p := range partitions {
		p.requireCopy(p.end)
	}
	agent.stop()

	// The oldest records are only in the import now, and the newest only on the broker.
	for _, p := range partitions {
		p.produce(20)
		values := map[int64][]byte{}
		for line := range strings.Lines(p.startConsume("--partition", fmt.Sprint(p.index)).wait().ok(t)) {
			record := decode[struct {
				Offset int64
				Value  []byte
			}](t, []byte(line))
			values[record.Offset] = record.Value
		}
		require.Equal(t, p.acknowledged, values)
	}
}
