package entry

import (
	"context"
	"errors"
	"io"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/seekable"
	"github.com/sediment-kafka/sediment/manifest"
)

// filler stands for each byte that cannot be decoded. No checksum covers a batch's offset,
// so zeros at its start could give a sound batch another one. This gives it none.
const filler = 0xFF

// Salvaged is what can be read of a .log object that may be damaged, for one goroutine that mostly goes forward.
// A frame or chunk that cannot be decoded reads as bytes that are no batch. If the object's
// end is lost, the content stops before the first such frame or chunk.
type Salvaged struct {
	Data io.ReaderAt
	Size int64

	log    *OpenLog
	stored *storedFile
	damage error
	// resumable has the start of each frame that follows a damaged one.
	resumable []int64
}

// Salvage opens the log, whatever state it is in. recorded is what a manifest says of it, or zero.
// An error is never damage: it is the store's, or a [*LockedError]. Call Close after use.
func (l Log) Salvage(ctx context.Context, recorded manifest.Stored) (*Salvaged, error) {
	s := &Salvaged{log: &OpenLog{Log: l}}
	if l.Encoded() {
		if err := s.log.readEnds(ctx, smallObject); err != nil {
			return nil, err
		}
	}
	s.stored = s.log.newStoredFile(ctx, l.Stored.Size)
	s.stored.summing = l.Encoded()
	content, size, err := s.open(ctx, recorded)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.Data, s.Size = &buffered{source: content, size: size}, size
	return s, nil
}

func (s *Salvaged) open(ctx context.Context, recorded manifest.Stored) (_ io.ReaderAt, size int64, err error) {
	o := s.log
	if !o.Encoded() {
		return s.stored, o.Stored.Size, nil
	}
	if o.entry.Encrypted() {
		if s.damage, err = o.unlockIfSound(ctx, recorded); s.damage != nil || err != nil {
			return s.stored, 0, err
		}
	}
	content, size, err := o.decrypt(s.stored)
	if err == nil && o.entry.Compressed() {
		o.frames, err = seekable.ReadTable(content, size)
	}
	if err != nil {
		if err := s.noteDamage(err); err != nil {
			return nil, 0, err
		}
		return s.openWithoutEnd()
	}
	if o.frames != nil {
		content, size = o.frames.Open(content), o.frames.Size()
	}
	return &patched{salvaged: s, content: content}, size, nil
}

// noteDamage takes a decoder's error for damage, unless the store has failed, which it then returns.
func (s *Salvaged) noteDamage(cause error) error {
	if s.stored.failure != nil {
		return s.stored.failure
	}
	if errors.Is(cause, io.EOF) {
		cause = io.ErrUnexpectedEOF
	}
	if s.damage == nil {
		s.damage = cause
	}
	return nil
}

// Damage returns the first damage to the encoding that reads have met.
func (s *Salvaged) Damage() error { return s.damage }

// Resumable returns positions, after the damage that reads have met, at which a batch is likely to start.
func (s *Salvaged) Resumable() []int64 { return s.resumable }

// Close ends the request.
func (s *Salvaged) Close() { s.stored.close() }

// Stored describes an encoded object as it is. It downloads what reads from the start on have not.
func (s *Salvaged) Stored() (manifest.Stored, error) { return s.log.describeStored(s.stored) }

// patched is a log's content, with filler for each frame or chunk that cannot be decoded.
type patched struct {
	salvaged *Salvaged
	content  io.ReaderAt
	// from and to are the last such, which need not be fetched again.
	from, to int64
}

// ReadAt implements [io.ReaderAt], within the content.
func (r *patched) ReadAt(p []byte, position int64) (n int, _ error) {
	for n < len(p) {
		if at := position + int64(n); r.from <= at && at < r.to {
			p[n] = filler
			n++
			continue
		}
		read, err := r.content.ReadAt(p[n:], position+int64(n))
		if n += read; n == len(p) {
			break
		}
		if err := r.salvaged.noteDamage(err); err != nil {
			return n, err
		}
		r.skip(position + int64(n))
	}
	return n, nil
}

// skip gives up the frame or chunk that has a position.
func (r *patched) skip(position int64) {
	s := r.salvaged
	if s.log.frames == nil {
		r.from = position / keys.ChunkSize * keys.ChunkSize
		r.to = r.from + keys.ChunkSize
		return
	}
	frame := s.log.frames.FrameAt(position)
	r.from, r.to = frame.From, frame.To
	if n := len(s.resumable); n == 0 || s.resumable[n-1] < frame.To {
		s.resumable = append(s.resumable, frame.To)
	}
}
