package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"
)

// Sample is a share of an archive's entries. The zero value is all of them.
//
// The hash of its key gives each entry a fixed place on a circle, and a sample
// is an arc. Each turn's arc starts where that of the turn before ends, so
// 1/share turns in a row leave no entry out, with no state kept between them.
type Sample struct{ start, width uint32 }

// NewSample returns the sample for a turn. share is above 0, and at most 1.
func NewSample(share float64, turn uint64) Sample {
	width := math.Ceil(share * (1 << 32))
	if width > math.MaxUint32 {
		return Sample{}
	}
	return Sample{start: uint32(turn) * uint32(width), width: uint32(width)}
}

// TurnAt numbers the periods since 1970, so that runs a period apart take turns in a row.
func TurnAt(now time.Time, period time.Duration) uint64 {
	return uint64(now.UnixNano() / period.Nanoseconds())
}

func (s Sample) contains(key string) bool {
	sum := sha256.Sum256([]byte(key))
	return s.width == 0 || binary.BigEndian.Uint32(sum[:])-s.start < s.width
}
