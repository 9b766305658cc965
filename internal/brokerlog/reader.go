// Package brokerlog reads partitions from their leaders with a consumer's Fetch, byte for byte, and
// presents them as sources for ingest. That reaches what Kafka's own tiered storage keeps only remotely.
package brokerlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/times"
)

const (
	// maxFetches is how many are under way at once. By default, a broker has ten threads that read remote storage.
	maxFetches = 8
	// minFetchBytes is also the size of a fetch that only looks for a batch.
	minFetchBytes, maxFetchBytes = 64 << 10, 16 << 20
	// maxBatchBytes is the most that the client can take in one response.
	maxBatchBytes = 1 << 30

	defaultMemory, defaultEntryBytes = 96 << 20, 64 << 20
)

// Options describe a [Reader].
type Options struct {
	Brokers       []string
	ClientOptions []kgo.Opt
	// Rate is in bytes a second, over all partitions. Zero sets no limit.
	Rate int64
	// Memory is about the most that fetched batches take, unless they are larger than a fetch. Zero is 96 MiB.
	Memory int64
	// EntryBytes is about how large the ranges of [Log.Cut] are. Zero is 64 MiB.
	EntryBytes int64
}

// Reader is what the logs of one cluster share. It is safe for concurrent use.
type Reader struct {
	admin     *cluster.Client
	clusterID string
	// idle has a client for each fetch that may start. A broker answers one request of a connection at a time.
	idle                   chan *cluster.Client
	quota                  *quota.Quota
	fetchBytes, entryBytes int64

	mu    sync.Mutex
	nodes map[int32]*cluster.Node
	// densities has the most bytes for each offset that a sample of each topic has had.
	densities map[string]float64
}

// NewReader returns a reader of the cluster with this id. It asks admin whatever is not a fetch.
func NewReader(admin *cluster.Client, clusterID string, o Options) (*Reader, error) {
	r := &Reader{
		admin: admin, clusterID: clusterID, idle: make(chan *cluster.Client, maxFetches), quota: quota.New(o.Rate),
		fetchBytes: o.fetchBytes(), entryBytes: cmp.Or(o.EntryBytes, defaultEntryBytes),
		nodes: map[int32]*cluster.Node{}, densities: map[string]float64{},
	}
	options := slices.Concat(
		[]kgo.Opt{kgo.ClientID("sediment-backfill"), kgo.BrokerMaxReadBytes(maxBatchBytes)}, o.ClientOptions)
	for range maxFetches {
		client, err := cluster.New(o.Brokers, options...)
		if err != nil {
			r.Close()
			return nil, err
		}
		r.idle <- client
	}
	return r, nil
}

func (o Options) fetchBytes() int64 {
	// Each upload has the response that it reads, the next one, and for a moment the last.
	size := cmp.Or(o.Memory, defaultMemory) / (3 * ingest.MaxUploads)
	if o.Rate > 0 { // A fetch is paid for afterwards. So all of them together are half a second ahead at most.
		size = min(size, o.Rate/(2*maxFetches))
	}
	return min(max(size, minFetchBytes), maxFetchBytes)
}

// Close ends the connections, once nothing is being read.
func (r *Reader) Close() {
	for len(r.idle) > 0 {
		(<-r.idle).Close()
	}
}

// node returns the same one for each call, so that partitions share its requests.
func (r *Reader) node(id int32) *cluster.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes[id] == nil {
		r.nodes[id] = r.admin.Node(r.clusterID, id)
	}
	return r.nodes[id]
}

func (r *Reader) noteDensity(topic string, density float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.densities[topic] = max(r.densities[topic], density)
}

// density returns 0 for a topic that has no sample yet.
func (r *Reader) density(topic string) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.densities[topic]
}

// fetch makes one request, within the rate and the broker's own quota.
func (r *Reader) fetch(ctx context.Context, leader int32, q cluster.FetchQuery) (cluster.FetchAnswer, error) {
	var client *cluster.Client
	select {
	case client = <-r.idle:
	case <-ctx.Done():
		return cluster.FetchAnswer{}, ctx.Err()
	}
	defer func() { r.idle <- client }()
	answer, err := client.Node(r.clusterID, leader).Fetch(ctx, q)
	if err != nil {
		return answer, err
	}
	// The client stays taken meanwhile, so that no other fetch starts in its place.
	return answer, errors.Join(r.quota.Wait(ctx, "", len(answer.Batches)), times.Sleep(ctx, answer.Throttle))
}

// patience is how long a partition is tried again while its broker fails, or has nothing to give.
const patience = time.Minute

// backoff paces the attempts at one thing. The zero value is ready.
type backoff struct {
	since time.Time
	pause time.Duration
}

// wait reports whether to try again, after a pause.
func (b *backoff) wait(ctx context.Context) bool {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	b.pause = min(max(2*b.pause, 50*time.Millisecond), 2*time.Second)
	return time.Since(b.since) < patience && times.Sleep(ctx, b.pause) == nil
}
