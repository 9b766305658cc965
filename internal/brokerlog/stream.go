package brokerlog

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// stream is the batches of some offsets, for one reader that goes forward. It fetches one response ahead.
type stream struct {
	cancel  context.CancelFunc
	answers chan segment.Answer
	// err is why the answers have ended: [io.EOF] if they are all there. It is set before answers is closed.
	err error

	// held has the responses that may still be read, from position start up to end.
	held       [][]byte
	start, end int64
	// lastRead is the position at which the last read started.
	lastRead int64
}

func (l *Log) stream(ctx context.Context, r manifest.Range) *stream {
	ctx, cancel := context.WithCancel(ctx)
	s := &stream{cancel: cancel, answers: make(chan segment.Answer)}
	go func() { // close waits for it
		defer close(s.answers)
		s.err = panics.Recover(func() error { return l.fetchAll(ctx, r, s.answers) })
	}()
	return s
}

// fetchAll returns [io.EOF] once it has sent all the batches of r, or those up to one that is damaged.
func (l *Log) fetchAll(ctx context.Context, r manifest.Range, answers chan<- segment.Answer) error {
	for r.Len() > 0 {
		// The broker refuses an offset below the log start, and yet sends the whole batch that has the log start.
		offset := max(r.First, l.position.LogStart)
		answer, err := l.fetch(ctx, offset, l.reader.fetchBytes)
		switch {
		case err != nil:
			return err
		case len(answer.Data) == 0:
			return io.EOF
		case answer.Broken == nil && answer.First.First > offset && !l.mayBeCleaned():
			return l.noteHole(manifest.Range{First: offset, End: answer.First.First})
		}
		select {
		case answers <- answer:
		case <-ctx.Done():
			return ctx.Err()
		}
		if answer.Broken != nil {
			break
		}
		r.First = answer.End
	}
	return io.EOF
}

// begin waits for the first response, and returns a lower bound on the offsets of a stream that starts at first.
func (s *stream) begin(first int64) (base int64, _ error) {
	answer, ok := s.receive()
	switch {
	case !ok && !errors.Is(s.err, io.EOF):
		return 0, s.err
	case answer.First.Size == 0:
		return first, nil
	}
	return min(first, answer.First.First), nil
}

func (s *stream) receive() (segment.Answer, bool) {
	answer, ok := <-s.answers
	if ok {
		s.held, s.end = append(s.held, answer.Data), s.end+int64(len(answer.Data))
	}
	return answer, ok
}

var errPassed = errors.New("a read of fetched batches went back too far")

// ReadAt implements [io.ReaderAt]. It keeps the response that a read starts in, and the one
// before that until the next read: a scan goes back to a batch after a look at the next.
func (s *stream) ReadAt(p []byte, position int64) (n int, err error) {
	if position < s.start {
		return 0, errPassed
	}
	s.dropBefore(min(s.lastRead, position))
	s.lastRead = position
	// It waits for one byte more, so that it can tell of the end with the last bytes.
	for s.end <= position+int64(len(p)) && err == nil {
		if _, ok := s.receive(); !ok {
			err = s.err
		}
	}
	skip := position - s.start
	for _, data := range s.held {
		n += copy(p[n:], data[min(max(skip, 0), int64(len(data))):])
		skip -= int64(len(data))
	}
	if n == len(p) && !errors.Is(err, io.EOF) {
		return n, nil // the next read fails, if there is one
	}
	return n, err
}

func (s *stream) dropBefore(position int64) {
	for len(s.held) > 0 && s.start+int64(len(s.held[0])) <= position {
		s.start += int64(len(s.held[0]))
		s.held = slices.Delete(s.held, 0, 1)
	}
}

func (s *stream) close() {
	s.cancel()
	for range s.answers { //nolint:revive // it waits for the goroutine
	}
	s.held = nil
}
