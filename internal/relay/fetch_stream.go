package relay

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

const (
	// These are the versions of Fetch whose responses a fetchStream can walk.
	firstStreamed, lastStreamed = 4, 18
	// liveAfter is how long after its last need of the archive a connection counts as live again.
	liveAfter = 10 * time.Second
)

// fetchStream passes a broker's Fetch response on as it arrives, so that live
// records are neither held nor copied.
//
// The frame's size has gone out before the later partitions are seen, so nothing
// can be added. A partition that needs the archive is answered with no records
// instead, and the client's fetches take the slower way until it has been asked for again.
type fetchStream struct {
	stream
	version int16
	// tiered is false where OFFSET_OUT_OF_RANGE is to pass.
	tiered bool

	records  int64
	deferred bool
}

func streamable(h wire.Header, m *message) bool {
	return h.Key == kmsg.Fetch && h.Version >= firstStreamed && h.Version <= lastStreamed && m.left > 0
}

func (c *conn) streamFetch(m *message, tiered bool) error {
	version := c.current.Version
	s := fetchStream{
		stream: stream{message: m, to: c.client, at: prefixLen, flexible: version >= 12}, version: version,
		tiered: tiered,
	}
	if int32(binary.BigEndian.Uint32(s.field(4))) != c.current.Correlation {
		return fmt.Errorf("%w: it answers another request", errMalformed)
	}
	s.tags(false)
	s.since(1, 4) // the throttle time
	s.since(7, 6) // an error and the session's id
	s.array(s.topic)
	// The first has the addresses of new leaders, which a client can also get from Metadata.
	s.tags(c.options.Advertise != nil)
	if tiered {
		c.metrics.brokerBytes.Add(float64(s.records))
	}
	c.archiveDeferred = s.deferred
	return s.finish()
}

// since skips a field of n bytes that came with a version.
func (s *fetchStream) since(version int16, n int64) {
	if s.version >= version {
		s.skip(n)
	}
}

func (s *fetchStream) topic() {
	if s.version <= lastFetchByName {
		s.string()
	} else {
		s.skip(16)
	}
	s.array(s.partition)
}

func (s *fetchStream) partition() {
	s.skip(4) // its index
	head := s.field(2 + 8 + 8)
	deferred := s.tiered && int16(binary.BigEndian.Uint16(head)) == kerr.OffsetOutOfRange.Code
	if deferred {
		// No error, and -1 for the high watermark and the stable offset, which are not known.
		clear(head[:2])
		binary.BigEndian.PutUint64(head[2:], math.MaxUint64)
		binary.BigEndian.PutUint64(head[10:], math.MaxUint64)
		s.deferred = true
	}
	s.since(5, 8)                  // the log start
	s.array(func() { s.skip(16) }) // aborted transactions
	s.since(11, 4)                 // the preferred replica
	n := s.length(deferred)        // librdkafka refuses null
	s.skip(n)
	s.records += n
}
