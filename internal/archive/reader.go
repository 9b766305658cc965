// Package archive reads an archive: it serves batches by offset and by time,
// describes what is there, and checks it.
package archive

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	defaultCacheBytes = 256 << 20
	defaultRefresh    = time.Second
)

// ReaderOptions tunes a [Reader]. The zero value is ready.
type ReaderOptions struct {
	// CacheBytes bounds the memory for what was read. Zero means 256 MiB.
	CacheBytes int64
	// ReadRate is the most bytes of logs and indexes to read from the store in a
	// second, counted as they are stored. Zero means no limit.
	ReadRate int64
	// Quota, if set, takes the place of ReadRate, for an owner that changes it.
	Quota *quota.Quota
	// ReadOnce drops a block from the cache once its clients have read past it.
	ReadOnce bool
	// ReadsAll says that clients read on to the end, so they need not earn their first read-ahead.
	ReadsAll bool
	// MaxRecordBytes is the largest record to decode. Zero means 64 MiB.
	MaxRecordBytes int64
	// Keyring opens encrypted entries. Without the key, reading one fails with [ErrNoKey].
	Keyring *keys.Keyring
	// SkipGaps reads on past a gap, instead of failing with [ErrGap].
	SkipGaps bool
	// TopicID makes the name of the topic with this id mean that incarnation.
	TopicID string
	// Diverged, if above zero, reads what truncations have set aside, and not the
	// history. Those can overlap, so they are sorted into layers that each have an
	// offset once: 1 is all of them unless some overlap. Offsets between them
	// look compacted away, and a transaction that was open where the cluster
	// abandoned its log counts as aborted. See [Reader.DivergedLayers].
	Diverged int
	// Refresh is how soon a reader at a partition's end sees it grow. New topics
	// and partitions take five times as long. Zero means a second.
	Refresh time.Duration
}

// Reader reads an archive by offset and by time. It is safe for concurrent use.
//
// A call's context bounds only its wait. Metadata that the cache holds, and records
// that were fetched for a [Session], are returned even if the context has ended. Otherwise
// the call returns the context's error, and a request for metadata or for a session goes
// on and serves the next call. No failure is kept, so only a call that is waiting sees one.
type Reader struct {
	archive   *manifest.Archive
	options   ReaderOptions
	cache     *cache.Cache
	walks     walks
	decoder   *segment.Decoder
	downloads downloads

	// sessions counts all that were made, and activeSessions those that share the cache now.
	sessions, activeSessions atomic.Int64
	wasteMu                  sync.Mutex
	waste                    int64
}

// NewReader returns a reader of a. It makes no request. Call [Reader.Close].
func NewReader(a *manifest.Archive, options ReaderOptions) *Reader {
	options.CacheBytes = cmp.Or(options.CacheBytes, defaultCacheBytes)
	options.Refresh = cmp.Or(options.Refresh, defaultRefresh)
	if options.Quota == nil {
		options.Quota = quota.New(options.ReadRate)
	}
	return &Reader{
		archive: a, options: options, decoder: segment.NewDecoder(options.MaxRecordBytes),
		cache:     cache.New(options.CacheBytes),
		downloads: newDownloads(options.Quota),
	}
}

// Throttled returns for how long, in all, some read has waited for the read rate.
func (r *Reader) Throttled() time.Duration { return r.options.Quota.Throttled() }

// Archive returns the archive that r reads.
func (r *Reader) Archive() *manifest.Archive { return r.archive }

// Decoder returns the decoder whose memory all users of r share.
func (r *Reader) Decoder() *segment.Decoder { return r.decoder }

// Forget frees the memory of all that no client is reading.
func (r *Reader) Forget() { r.cache.EvictAll() }

// Close ends the reads in progress, and waits for them.
func (r *Reader) Close() { r.cache.Close() }

// getOrStale caches what the catalog says for so many refresh intervals. That seldom
// changes, so while the store fails to repeat it, or is slow to, the last answer stands.
func getOrStale[T any](
	ctx context.Context, r *Reader, name string, refreshes int, load cache.Loader[T],
) (value T, stale bool, _ error) {
	refresh := r.options.Refresh
	policy := cache.StalePolicy{MaxAge: time.Duration(refreshes) * refresh, Wait: refresh / 2, Permanent: Lasting}
	return cache.GetOrStale(ctx, r.cache, cache.Key{Name: name}, policy, load)
}
