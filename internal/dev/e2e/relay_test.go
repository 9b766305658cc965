package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func (r *rig) startRelay(flags ...string) *server {
	r.t.Helper()
	return startServe(r.t, r.storeURL, r.t.TempDir(), append(flags, "--brokers", strings.Join(r.kafka.Bootstrap(), ","))...)
}

// follow returns a consumer for which an offset out of range is an error, and no reason to reset.
func (p *partition) follow(s *server, from int64, more ...kgo.Opt) *kgo.Client {
	return newClient(p.t, s.bootstrap, append(more, kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: {p.index: kgo.NewOffset().At(from)}}))...)
}

// requireReads requires that the next records are those from first up to at least end, and returns where they stop.
func requireReads(t *testing.T, client *kgo.Client, first, end int64) int64 {
	t.Helper()
	for _, r := range pollUntil(t, client, func(read []*kgo.Record) bool { return read[len(read)-1].Offset >= end-1 }) {
		require.Equal(t, first, r.Offset)
		first++
	}
	return first
}

func (p *partition) backfill() {
	p.waitCheckpointed()
	p.rig.startBackfill().wait().ok(p.t)
}

func TestSlowConsumerFallsToTheArchiveAndComesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	r.startAgent()
	s := r.startRelay()
	p.produce(600)
	client := p.follow(s, 0, kgo.FetchMaxPartitionBytes(1))
	position := requireReads(t, client, 0, 1)
	require.Zero(t, s.metric("serve_fetched_bytes_total"))

	p.waitEnd(p.rolled())
	p.deleteRecords(p.rolled())
	requireReads(t, client, position, 600)
	archived := s.metric("serve_fetched_bytes_total")
	require.Greater(t, archived, int64(300*valueSize))

	p.produce(300)
	requireReads(t, client, 600, 900)
	require.Equal(t, archived, s.metric("serve_fetched_bytes_total"))
}

func TestTransactionsSpanTheTiers(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("payments", nil)
	transactor := func(name string) *kgo.Client {
		client := r.kafka.NewClient(t, kgo.TransactionalID(r.prefix+name), kgo.TransactionTimeout(10*time.Minute))
		require.NoError(t, client.BeginTransaction())
		return client
	}
	kept, undone := transactor("kept"), transactor("undone")
	p.produceWith(kept, 100)
	p.produceWith(undone, 100)
	p.backfill()
	p.deleteRecords(200)
	s := r.startRelay()
	client := p.follow(s, 0, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	s.waitLog("has no archived outcome yet")

	r.startAgent("--rescan-interval", "500ms")
	p.produceWith(kept, 50)
	p.produceWith(undone, 50)
	require.NoError(t, kept.EndTransaction(t.Context(), kgo.TryCommit))
	require.NoError(t, undone.EndTransaction(t.Context(), kgo.TryAbort))
	p.produce(1)
	records := pollUntil(t, client, func(read []*kgo.Record) bool { return read[len(read)-1].Offset == p.end-1 })
	require.Len(t, records, 151)
	for i, record := range records[:150] {
		require.EqualValues(t, i+i/100*100, record.Offset, "offsets 0 to 99 and 200 to 249 were committed")
	}
}

// The broker is its own reference: it is asked before it drops half of its log.
func TestRelayAnswersAsTheWholeLogDid(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	w := r.newWorkload(2)
	w.advance(200)
	w.finish()
	p, times := w.plain, []int64{-2, -1, 0, 1 << 62}
	for range 20 {
		times = append(times, max(0, pick(w.random, w.times...)+pick[int64](w.random, -1, 0, 1)))
	}
	ask := func(bootstrap string, isolation int8) (records []seen, lookups []found) {
		s := newSource(p, bootstrap, isolation)
		for _, timestamp := range times {
			lookups = append(lookups, s.lookUp(timestamp))
		}
		return s.read(0, s.lookUp(-1).offset, 8000), lookups
	}
	var records [2][]seen
	var lookups [2][]found
	for isolation := range int8(2) {
		records[isolation], lookups[isolation] = ask(r.kafka.Bootstrap()[0], isolation)
	}
	p.backfill()
	p.deleteRecords(p.end / 2)
	for _, mode := range []string{"kafka-preferred", "archive-preferred", "archive-only"} {
		s := r.startRelay("--mode", mode)
		for isolation := range int8(2) {
			gotRecords, gotLookups := ask(s.bootstrap, isolation)
			require.Equal(t, lookups[isolation], gotLookups, "%s at isolation level %d", mode, isolation)
			require.Equal(t, records[isolation], gotRecords, "%s at isolation level %d", mode, isolation)
		}
	}
}

func TestLiveConsumersOutlastTheStore(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("orders", nil)
	p.produce(300)
	p.backfill()
	p.deleteRecords(200)
	proxy := r.proxy()
	proxy.Inject(testenv.Rule{Fault: testenv.Outage})
	s := r.startRelay()
	require.Contains(t, s.waitStatus("/healthz", http.StatusServiceUnavailable), "the store cannot be read")

	late, live := p.follow(s, 0), p.follow(s, 200)
	requireReads(t, live, 200, 300)
	p.produce(100)
	requireReads(t, live, 300, 400)
	proxy.Heal()
	requireReads(t, late, 0, 400)
	s.waitStatus("/healthz", http.StatusOK)

	hidden := r.startRelay("--config", tempFile(t, fmt.Sprintf("topics: [{match: %q, read: false}]", p.topic)))
	require.EqualValues(t, 200, newSource(p, hidden.bootstrap, 0).lookUp(-2).offset)
}
