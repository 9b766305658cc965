package group

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
)

// valueHead is the size of a value without its metadata.
const valueHead = 4 + 8 + 8

// encode returns the key "<topic>/<topic id>/<partition>", and a value of a
// checksum, the offset, the time in milliseconds and the metadata. bbolt has no
// checksums for data, and a changed offset would skip records unnoticed.
func encode(partition Partition, position Position, committed time.Time) (key, value []byte) {
	key = fmt.Appendf(nil, "%s/%s/%d", partition.Topic, partition.TopicID, partition.Index)
	value = binary.BigEndian.AppendUint64(make([]byte, 4), uint64(position.Offset))
	value = binary.BigEndian.AppendUint64(value, uint64(committed.UnixMilli()))
	value = append(value, position.Metadata...)
	binary.BigEndian.PutUint32(value, checksum(key, value))
	return key, value
}

func decode(key, value []byte) (_ Partition, _ Position, committed time.Time, _ error) {
	be, parts := binary.BigEndian, strings.Split(string(key), "/")
	index, err := strconv.ParseInt(parts[len(parts)-1], 10, 32)
	if err != nil || len(parts) != 3 || len(value) < valueHead || be.Uint32(value) != checksum(key, value) {
		return Partition{}, Position{}, committed, fmt.Errorf("the record %q is damaged", key)
	}
	return Partition{Topic: parts[0], TopicID: parts[1], Index: int32(index)},
		Position{Offset: int64(be.Uint64(value[4:])), Metadata: string(value[valueHead:])},
		time.UnixMilli(int64(be.Uint64(value[12:]))), nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value[4:])
}
