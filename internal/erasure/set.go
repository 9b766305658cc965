// Package erasure says which records an erasure takes out, and keeps that in the
// catalog, so that no later writer of the same offsets brings them back.
package erasure

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// Digest stands for a key, or for a header's name and value.
type Digest [16]byte

// compareDigests gives byte order. The first eight bytes nearly always decide, and are faster to compare as a number.
func compareDigests(a, b Digest) int {
	if x, y := binary.BigEndian.Uint64(a[:]), binary.BigEndian.Uint64(b[:]); x != y {
		return cmp.Compare(x, y)
	}
	return bytes.Compare(a[:], b[:])
}

// Salt makes a topic's digests unlike those of any other.
type Salt [16]byte

// SaltOf returns the same salt for each of a topic's erasures, so that a writer digests a record once for them all.
func SaltOf(archive manifest.ArchiveRecord, topic manifest.Topic) Salt {
	sum := sha256.Sum256([]byte(archive.ID + "/" + topic.Name + "/" + topic.ID))
	return Salt(sum[:])
}

// Key returns the digest of a record's key.
func (s Salt) Key(key []byte) Digest {
	return digest(append(append(append(make([]byte, 0, 256), s[:]...), 'k'), key...))
}

// Header returns the digest of a header. A null value counts as an empty one.
func (s Salt) Header(name, value []byte) Digest {
	text := binary.BigEndian.AppendUint32(append(append(make([]byte, 0, 256), s[:]...), 'h'), uint32(len(name)))
	return digest(append(append(text, name...), value...))
}

func digest(text []byte) Digest {
	sum := sha256.Sum256(text)
	return Digest(sum[:])
}

// Set is the keys, or the headers, that one erasure matches. It never changes.
type Set struct {
	kind
	digests []Digest
	index   *index
}

// kind is what a writer has to digest of each record.
type kind struct {
	salt    Salt
	headers bool
}

// Keys returns the set of the keys that have these digests. It may keep the slice.
func Keys(salt Salt, digests []Digest) *Set { return newSet(kind{salt, false}, digests) }

// Headers returns the set of the headers that have these digests. It may keep the slice.
func Headers(salt Salt, digests []Digest) *Set { return newSet(kind{salt, true}, digests) }

func newSet(k kind, digests []Digest) *Set {
	digests = slices.Compact(sorted(digests))
	return &Set{k, digests, newIndex(k, digests, nil)}
}

// sorted deals digests out by their first two bytes, which leaves little to compare.
func sorted(digests []Digest) []Digest {
	if len(digests) <= math.MaxUint16 {
		slices.SortFunc(digests, compareDigests)
		return digests
	}
	next := make([]int, math.MaxUint16+2)
	for _, d := range digests {
		next[int(binary.BigEndian.Uint16(d[:]))+1]++
	}
	for i := range next[1:] {
		next[i+1] += next[i]
	}
	dealt := make([]Digest, len(digests))
	for _, d := range digests {
		at := &next[binary.BigEndian.Uint16(d[:])]
		dealt[*at] = d
		*at++
	}
	start := 0
	for _, end := range next {
		slices.SortFunc(dealt[start:end], compareDigests)
		start = end
	}
	return dealt
}

// Len returns the number of different keys or headers.
func (s *Set) Len() int { return len(s.digests) }

// Below returns the filter that drops the set's records within one partition's bounds.
func (s *Set) Below(bounds []Bound) *Filter {
	return &Filter{erasures: [][]Bound{bounds}, indexes: []*index{s.index}}
}
