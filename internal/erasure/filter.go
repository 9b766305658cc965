package erasure

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/sediment-kafka/sediment/internal/segment"
)

// Filter is a [segment.Filter] for one partition's erasures.
type Filter struct {
	// erasures has the bounds of each one that could be read.
	erasures [][]Bound
	indexes  []*index
	unread   []unreadErasure
}

type unreadErasure struct {
	bounds []Bound
	err    error
}

// End returns an offset from which the filter covers nothing.
func (f *Filter) End() (end int64) {
	for _, bounds := range f.erasures {
		end = max(end, EndOf(bounds))
	}
	for _, u := range f.unread {
		end = max(end, EndOf(u.bounds))
	}
	return end
}

// Check returns [ErrUnreadable] if a batch at this offset and leader epoch may
// have records of an erasure that could not be read. Such a batch must not be stored.
func (f *Filter) Check(first int64, epoch int32) error {
	for _, u := range f.unread {
		if covers(u.bounds, first, epoch) {
			return u.err
		}
	}
	return nil
}

// Covers implements [segment.Filter].
func (f *Filter) Covers(b segment.Batch) (bool, error) {
	covered := slices.ContainsFunc(f.erasures, func(bounds []Bound) bool { return covers(bounds, b.First, b.Epoch()) })
	return covered, f.Check(b.First, b.Epoch())
}

// Drops implements [segment.Filter]. A null key matches nothing.
func (f *Filter) Drops(b segment.Batch, r *segment.Record) bool {
	for _, x := range f.indexes {
		if !x.headers {
			if r.Key != nil && f.has(x, x.salt.Key(r.Key), r.Offset, b) {
				return true
			}
			continue
		}
		for name, value := range r.Headers() {
			if f.has(x, x.salt.Header(name, value), r.Offset, b) {
				return true
			}
		}
	}
	return false
}

func (f *Filter) has(x *index, d Digest, offset int64, b segment.Batch) bool {
	if word, bit := x.hint(d); *word&bit == 0 {
		return false
	}
	bucket := x.bucket(d)
	for i := x.starts[bucket]; i < x.starts[bucket+1]; i++ {
		if x.digests[i] == d && covers(f.erasures[x.erasure(i)], offset, b.Epoch()) {
			return true
		}
	}
	return false
}

// index finds a digest among millions in about one step, since digests spread evenly.
type index struct {
	kind
	// digests are in order. erasures says which erasure each belongs to, unless all are of the first.
	digests  []Digest
	erasures []int32
	// starts says where the digests with each value of the top bits start.
	starts []uint32
	shift  int
	// hints has a bit set for each digest. It is small enough for the CPU's cache, and rules out most keys.
	hints []uint64
}

func newIndex(k kind, sorted []Digest, erasures []int32) *index {
	width := max(bits.Len(uint(len(sorted)))-1, 0)
	x := &index{kind: k, digests: sorted, erasures: erasures, starts: make([]uint32, 1<<width+1), shift: 64 - width}
	x.hints = make([]uint64, 1<<max(width-2, 0))
	for _, d := range sorted {
		x.starts[x.bucket(d)+1]++
		word, bit := x.hint(d)
		*word |= bit
	}
	for i := range x.starts[1:] {
		x.starts[i+1] += x.starts[i]
	}
	return x
}

func (x *index) bucket(d Digest) uint64 { return binary.BigEndian.Uint64(d[:]) >> x.shift }

func (x *index) hint(d Digest) (word *uint64, bit uint64) {
	return &x.hints[x.bucket(d)>>2], 1 << (d[len(d)-1] % 64)
}

func (x *index) erasure(i uint32) int32 {
	if x.erasures == nil {
		return 0
	}
	return x.erasures[i]
}
