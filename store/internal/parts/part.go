package parts

import (
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"
	"sync"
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
}

// Of returns data as a part, without copying it.
func Of(data []byte) *Part {
	return &Part{
		size: int64(len(data)), chunks: slices.Collect(slices.Chunk(data, chunkSize)),
		free: func() {}, pace: unpaced, crc: crc32.Checksum(data, castagnoli),
	}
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

// Release gives the memory back. Later calls do nothing.
func (p *Part) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.released {
		p.released = true
		p.free()
	}
}

// Open returns a reader of its own, which reads the part from its start and at its pace.
func (p *Part) Open() io.ReadSeeker {
	return &reader{ReadSeeker: io.NewSectionReader(p, 0, p.size), part: p}
}

type reader struct {
	io.ReadSeeker
	part *Part
	// allowed is what the pace has granted and no read has used. Asking for
	// each small read would let streams race for a quota, in place of queueing.
	allowed int
}

func (r *reader) Read(p []byte) (n int, err error) {
	at, _ := r.Seek(0, io.SeekCurrent) // It cannot fail.
	if r.allowed == 0 && at < r.part.size {
		r.allowed, err = r.part.pace(int(min(chunkSize, r.part.size-at)))
		if err != nil {
			return 0, err
		}
	}
	n, err = r.ReadSeeker.Read(p[:min(len(p), r.allowed)])
	r.allowed -= n
	return n, err
}
