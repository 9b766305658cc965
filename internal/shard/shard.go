// Package shard splits the partitions of a bulk command among several runs of
// it, which need not know of each other.
package shard

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Shard is one of several disjoint sets of partitions that together have them
// all. The zero value has every partition. A pointer to one is a flag's value.
type Shard struct{ index, count uint64 }

// Parse reads I/N, where I counts from 0, as the pods of a Kubernetes Indexed Job do.
func Parse(text string) (Shard, error) {
	before, after, _ := strings.Cut(text, "/")
	index, indexErr := strconv.ParseUint(before, 10, 31)
	count, countErr := strconv.ParseUint(after, 10, 31)
	switch {
	case indexErr != nil || countErr != nil || count == 0:
		return Shard{}, errors.New("write I/N, such as 0/4 for the first of four shards")
	case index >= count:
		return Shard{}, fmt.Errorf("shards count from 0, so the last is %d/%d", count-1, count)
	}
	return Shard{index, count}, nil
}

// Contains says whether a partition is in the shard. That depends on no other
// topic, so runs agree even if they see different catalogs. A topic's partitions
// go to the shards in turn, which spreads a large topic evenly.
//
// The rule must never change: shards of one job may run different releases.
func (s Shard) Contains(topic string, partition int32) bool {
	if s.count == 0 {
		return true
	}
	sum := sha256.Sum256([]byte(topic))
	return (uint64(binary.BigEndian.Uint32(sum[:]))+uint64(partition))%s.count == s.index
}

// IsFirst reports whether this is the run to do the work that belongs to no partition.
func (s Shard) IsFirst() bool { return s.index == 0 }

// IsWhole reports whether the shard has every partition.
func (s Shard) IsWhole() bool { return s.count <= 1 }

// String returns I/N, or nothing for the zero value.
func (s Shard) String() string {
	if s.count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.index, s.count)
}

// Set implements pflag.Value. It refuses a second shard, which would drop the first in silence.
func (s *Shard) Set(text string) error {
	if s.count != 0 {
		return errors.New("one run takes one shard")
	}
	parsed, err := Parse(text)
	*s = parsed
	return err
}

// Type implements pflag.Value.
func (*Shard) Type() string { return "I/N" }
