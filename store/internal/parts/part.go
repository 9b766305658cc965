package parts

import (
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"
)

var (
	errReleased = errors.New("read of a released part")
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

// Part is a run of bytes in memory.
type Part struct {
	size int64
	free func()
	pace pace
	crc  uint32

	// net/http may still read a request's body after the request has ended.
	// The lock keeps it from sending a buffer that another upload now fills.
	mu       sync.RWMutex
	chunks   [][]byte
	released bool

	// mapped means that the chunks are whole pages outside the heap.
	mapped  bool
	pledges atomic.Int32
}

// Of returns data as a part, without copying it.
func Of(data []byte) *Part {
	p := &Part{size: int64(len(data)), free: func() {}, pace: unpaced, crc: crc32.Checksum(data, castagnoli)}
	for len(data) > 0 {
		n := min(len(data), chunkSize)
		p.chunks, data = append(p.chunks, data[:n]), data[n:]
	}
	return p
}

// Len returns the number of bytes.
func (p *Part) Len() int64 { return p.size }

// CRC32C returns the checksum that was taken as the part was filled.
func (p *Part) CRC32C() uint32 { return p.crc }

// ReadAt implements [io.ReaderAt].
func (p *Part) ReadAt(dst []byte, offset int64) (int, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.released {
		return 0, errReleased
	}
	n := 0
	for n < len(dst) {
		at := offset + int64(n)
		if at >= p.size {
			return n, io.EOF
		}
		n += copy(dst[n:], p.chunks[at/chunkSize][at%chunkSize:])
	}
	return n, nil
}

// WriteTo implements [io.WriterTo], without a copy.
func (p *Part) WriteTo(w io.Writer) (int64, error) { return p.writeTo(w, p.pace) }

func (p *Part) writeTo(w io.Writer, pace pace) (int64, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.released {
		return 0, errReleased
	}
	var total int64
	for _, c := range p.chunks {
		for len(c) > 0 {
			n, err := pace(len(c))
			if err == nil {
				n, err = w.Write(c[:n])
				total, c = total+int64(n), c[n:]
			}
			if err != nil {
				return total, fmt.Errorf("write a part: %w", err)
			}
		}
	}
	return total, nil
}

// Sum adds the part to h and returns the sum so far.
func (p *Part) Sum(h hash.Hash) []byte {
	_, _ = p.writeTo(h, unpaced) // A hash never fails.
	return h.Sum(nil)
}

// Pledge lets a socket refer to the part's pages in place of a copy, or reports
// false. Call redeem once the peer has all the bytes. Without that, the pages
// are left to the kernel and never filled again, since it may yet send them.
func (p *Part) Pledge() (redeem func(), ok bool) {
	p.pledges.Add(1)
	return func() { p.pledges.Add(-1) }, p.mapped
}

// Release gives the memory back. Later calls do nothing.
func (p *Part) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released {
		return
	}
	if p.released = true; p.mapped && p.pledges.Load() > 0 {
		for _, c := range p.chunks {
			discard(c[:chunkSize])
		}
	}
	p.free()
}
