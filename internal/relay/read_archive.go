package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// readKey is what a fetch asks of the archive.
type readKey struct {
	clusterID   string
	partition   layout.Partition
	leaderEpoch int32
	offset      int64
	committed   bool
}

// readResult is the archive's answer. It has batches only if the extent has the offset.
type readResult struct {
	extent    archive.Extent
	compacted bool
	// excluded means that the topic is left to the broker.
	excluded bool
	// needsEpoch means that nothing was read, since the leader must first be asked about the extent.
	needsEpoch bool
	batches    []byte
	aborted    []archive.Aborted
	err        error
}

func (o readResult) Err() error { return o.err }

func (o readResult) Size() int { return len(o.batches) }

func (o readResult) Clone() readResult {
	o.batches = slices.Clone(o.batches)
	return o
}

// archiveSession is a connection's session, from its first read of an archive that may open late.
type archiveSession struct {
	atomic.Pointer[archive.Session]
}

func (s *archiveSession) of(reader *archive.Reader) *archive.Session {
	if s.Load() == nil {
		s.CompareAndSwap(nil, reader.NewSession()) // one that has not been used needs no Close
	}
	return s.Load()
}

func (s *archiveSession) close() {
	if session := s.Load(); session != nil {
		session.Close()
	}
}

// readExtent finds how far the archive reaches, for a topic that is read from it.
func (r *Relay) readExtent(ctx context.Context, w readKey) (*archive.Reader, readResult) {
	reader, err := r.source.reader(ctx, w.clusterID)
	if err != nil {
		return nil, readResult{err: err}
	}
	var o readResult
	o.extent, o.err = reader.Extent(ctx, w.partition, w.offset)
	if o.err == nil && o.extent.Begun {
		o.compacted, o.err = reader.Compacted(ctx, w.partition)
		o.excluded = r.options.excludes(w.partition.Topic, o.compacted)
	}
	if o.excluded {
		o.extent = archive.Extent{}
	}
	if o.err == nil && o.extent.Begun {
		o = r.truncateToLeader(ctx, reader, w, o)
	}
	return reader, o
}

func (c *conn) read(ctx context.Context, w readKey, maxBytes int) readResult {
	reader, o := c.readExtent(ctx, w)
	if reader == nil || o.needsEpoch || o.err != nil && errors.Is(o.err, ctx.Err()) {
		return o
	}
	session := c.session.of(reader)
	if first := session.Reader(); first != reader {
		return readResult{err: fmt.Errorf("%w: this connection has read %q, and its broker is now of cluster id %s",
			manifest.ErrOtherCluster, first.Archive().Cluster(), w.clusterID)}
	}
	if o.err != nil || w.offset < o.extent.Start || w.offset >= o.extent.Limit(w.committed) {
		session.Release(w.partition)
		return o
	}
	fetched, err := session.Fetch(ctx, w.partition, w.offset, maxBytes, w.committed)
	switch {
	case errors.Is(err, archive.ErrUnknownTopic): // purged meanwhile
		o.extent = archive.Extent{}
	case errors.Is(err, archive.ErrOutOfRange), err == nil && len(fetched.Batches) == 0: // trimmed or truncated meanwhile
		o.extent.Bounds = fetched.Bounds
	default:
		o.batches, o.aborted, o.err = fetched.Batches, fetched.Aborted, err
		o.truncate(o.extent.Limit(w.committed))
	}
	return o
}

// Every format of batch begins with an offset and a size. The reader has checked both.
const batchHead = 12

func batchOffset(batch []byte) int64 { return int64(binary.BigEndian.Uint64(batch)) }

func batchSize(batch []byte) int { return batchHead + int(binary.BigEndian.Uint32(batch[8:])) }

// truncate drops the batches, and their transactions, that lie past a limit.
func (o *readResult) truncate(limit int64) {
	size := 0
	for size < len(o.batches) && batchOffset(o.batches[size:]) < limit {
		size += batchSize(o.batches[size:])
	}
	o.batches = o.batches[:size]
	o.aborted = slices.DeleteFunc(o.aborted, func(a archive.Aborted) bool { return a.First >= limit })
}
