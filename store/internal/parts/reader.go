package parts

import "io"

// Reader reads a part at its pace.
type Reader struct {
	section *io.SectionReader
	part    *Part
}

// Open returns a reader of its own, at the start of the part.
func (p *Part) Open() *Reader { return &Reader{io.NewSectionReader(p, 0, p.size), p} }

// Seek implements [io.Seeker].
func (r *Reader) Seek(offset int64, whence int) (int64, error) { return r.section.Seek(offset, whence) }

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) {
	if want := min(int64(len(p)), r.part.size-r.at()); want > 0 {
		allowed, err := r.part.pace(int(want))
		if err != nil {
			return 0, err
		}
		p = p[:allowed]
	}
	return r.section.Read(p)
}

// Lend is a read of at most limit bytes without a copy: it passes the part's own
// memory to use, which must not keep it. The part cannot be released meanwhile.
func (r *Reader) Lend(limit int, use func([]byte) (int, error)) (int, error) {
	p, at := r.part, r.at()
	if at >= p.size {
		return 0, io.EOF
	}
	allowed, err := p.pace(int(min(int64(limit), p.size-at, chunkSize-at%chunkSize)))
	if err != nil {
		return 0, err
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.released {
		return 0, errReleased
	}
	n, err := use(p.chunks[at/chunkSize][at%chunkSize:][:allowed])
	_, _ = r.Seek(int64(n), io.SeekCurrent) // It cannot fail.
	return n, err
}

func (r *Reader) at() int64 {
	at, _ := r.Seek(0, io.SeekCurrent) // It cannot fail.
	return at
}
