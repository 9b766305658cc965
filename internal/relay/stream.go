package relay

import (
	"encoding/binary"
	"errors"
	"net"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// refillBytes is how much is read for the fields between two partitions' records.
const refillBytes = 8 << 10

var errMalformed = errors.New("the broker's response is malformed")

// stream passes a message on while it walks through its fields, which can be
// changed but not resized. The first failure stops it, and stays in err.
type stream struct {
	*message
	to net.Conn
	// at is the next field's position in the frame, which has what was read and not yet sent.
	at       int
	flexible bool
	err      error
}

// field returns the next n bytes. They can be changed until the next call.
func (s *stream) field(n int) []byte {
	if s.err == nil && len(s.frame)-s.at < n {
		s.flush()
		if s.err == nil {
			s.err = s.extend(refillBytes)
		}
	}
	if s.err == nil && len(s.frame)-s.at < n {
		s.err = errMalformed
	}
	if s.err != nil {
		return make([]byte, n)
	}
	s.at += n
	return s.frame[s.at-n : s.at]
}

func (s *stream) flush() {
	s.err = wire.Write(s.to, s.frame[:s.at])
	s.frame, s.at = s.frame[:copy(s.frame, s.frame[s.at:])], 0
}

// skip passes n bytes on unread.
func (s *stream) skip(n int64) {
	switch held := int64(len(s.frame) - s.at); {
	case s.err != nil:
	case n <= held:
		s.at += int(n)
	case n > held+s.left:
		s.err = errMalformed
	default:
		s.at = len(s.frame)
		s.flush()
		if s.err == nil {
			s.err = s.copyTo(s.to, n-held)
		}
	}
}

// uvarint also returns its last byte, which can be changed.
func (s *stream) uvarint() (value int64, last []byte) {
	for shift := 0; shift < 35; shift += 7 {
		last = s.field(1)
		value |= int64(last[0]&0x7f) << shift
		if last[0] < 0x80 {
			return value, last
		}
	}
	s.err = errMalformed
	return 0, last
}

// length reads that of an array or of bytes, which is 0 for null. With denull, null becomes empty.
func (s *stream) length(nullToEmpty bool) int64 {
	if s.flexible {
		n, last := s.uvarint()
		if n == 0 && nullToEmpty {
			last[0] = 1
		}
		return max(n-1, 0)
	}
	field := s.field(4)
	n := int64(int32(binary.BigEndian.Uint32(field)))
	if n < 0 && nullToEmpty {
		clear(field)
	}
	return max(n, 0)
}

func (s *stream) string() {
	if s.flexible {
		s.skip(s.length(false))
	} else {
		s.skip(int64(binary.BigEndian.Uint16(s.field(2))))
	}
}

// array walks an array of structures, and the tags that end each.
func (s *stream) array(element func()) {
	for n := s.length(false); n > 0 && s.err == nil; n-- {
		element()
		s.tags(false)
	}
}

// tags walks tagged fields. With hideFirst, tag 0 becomes one that no client knows, and so skips.
func (s *stream) tags(hideFirst bool) {
	if !s.flexible {
		return
	}
	for n, _ := s.uvarint(); n > 0 && s.err == nil; n-- {
		if tag, last := s.uvarint(); tag == 0 && hideFirst {
			last[0] = 0x7f
		}
		size, _ := s.uvarint()
		s.skip(size)
	}
}

// finish sends what is left, and fails if the walk has not reached the frame's end.
func (s *stream) finish() error {
	if s.err == nil && (s.at < len(s.frame) || s.left > 0) {
		s.err = errMalformed
	}
	if s.err == nil {
		s.flush()
	}
	return s.err
}
