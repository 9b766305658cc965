package segment

import "encoding/binary"

// LeaderEpoch returns the epoch under which the batch was written, or None.
func (b Batch) LeaderEpoch() int32 {
	if b.IsLegacy() {
		return None
	}
	return int32(binary.BigEndian.Uint32(b.Bytes[epochAt:]))
}
