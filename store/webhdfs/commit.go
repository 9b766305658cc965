package webhdfs

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/store"
)

// A writer waits for those ahead of it for this many of the retry policy's first pauses, which is 2.4 seconds
// by default. The time decides only who is removed from the queue. Nothing that is stored depends on it.
const queuePauses = 32

var errTempGone = fmt.Errorf("%w: its temporary file was removed", store.ErrAborted)

// write is a temporary file on its way to a key. The package's comment has the scheme.
type write struct {
	// target is the key's path.
	target string
	id     string
	size   int64
	// expected matters only to a conditional write.
	expected store.Version
	// version is the temporary file's, once that has been seen. A rename keeps it.
	version store.Version
}

// newWrite starts one attempt. The next has a temporary file of its own, so that a request
// which arrives late can neither add to that one nor bring it back once it has gone.
func newWrite(key, kind string) *write { return &write{target: pathOf(key), id: newTempID(kind)} }

func (w *write) temp() string { return tempOf(w.target, w.id) }

func isConditional(id string) bool { return strings.HasPrefix(id, conditional) }

// queue is a key's file and its temporary files.
type queue struct {
	current file            // zero if there is none
	temps   map[string]file // by id
}

// ahead returns the ids of the writes that must end before w may commit.
// Unconditional ones need no order among themselves.
func (q queue) ahead(w *write) (ids []string) {
	for id, temp := range q.temps {
		if temp.id < q.temps[w.id].id && (isConditional(id) || isConditional(w.id)) {
			ids = append(ids, id)
		}
	}
	return ids
}

// check returns an error if w can never commit.
func (q queue) check(w *write) error {
	own, queued := q.temps[w.id]
	switch {
	case isConditional(w.id) && q.current.version() != w.expected:
		return refusal(store.ErrConflict, "and the file is at another version")
	case !queued:
		return errTempGone
	case own.size != w.size:
		return fmt.Errorf("HDFS has %d of the %d bytes that were sent", own.size, w.size)
	case q.current.isDir:
		return refusal(nil, "and a directory has that name")
	}
	return nil
}

// commit gives w's temporary file the key's name. It may be called again after an error.
func (s *service) commit(ctx context.Context, w *write) error {
	deadline := time.Now().Add(queuePauses * s.retries.InitialBackoff)
	for pause := s.retries.InitialBackoff / 8; ; pause = min(2*pause, 4*s.retries.InitialBackoff) {
		q, err := s.readQueue(ctx, w.target)
		if err != nil {
			return err
		}
		if w.version != store.Absent && q.current.version() == w.version {
			return nil // The answer to a rename was lost.
		}
		if err := q.check(w); err != nil {
			return err
		}
		w.version = q.temps[w.id].version()
		switch ahead := q.ahead(w); {
		case len(ahead) == 0:
			err = s.files.replace(ctx, w.temp(), w.target)
			if errors.Is(err, store.ErrNotFound) && !time.Now().After(deadline) {
				continue // The queue shows whether the file was removed, or renamed by a repeated request.
			}
			return abortedIfMissing(err)
		case time.Now().After(deadline):
			err = s.removeTemps(ctx, w.target, ahead)
		default:
			err = sleep(ctx, pause)
		}
		if err != nil {
			return err
		}
	}
}

// readQueue reads the key's file no earlier than its temporary files. One page nearly always has them all.
func (s *service) readQueue(ctx context.Context, target string) (queue, error) {
	dir, name := splitPath(target)
	q := queue{temps: map[string]file{}}
	count := 0
	for p, err := range pages(ctx, s.readPage, dir, nameRange{first: name, last: name + "."}) {
		if err != nil {
			return queue{}, err
		}
		count++
		for _, f := range p.files {
			if of, id, isTemp := parseTemp(f.name); isTemp && of == name {
				q.temps[id] = f
			} else if f.name == name {
				q.current = f
			}
		}
	}
	if count == 1 {
		return q, nil
	}
	var err error
	q.current, err = s.lookUp(ctx, target)
	return q, err
}

func (s *service) removeTemps(ctx context.Context, target string, ids []string) error {
	for _, id := range ids {
		if err := s.remove(ctx, tempOf(target, id)); err != nil {
			return fmt.Errorf("remove the temporary file of a writer that has stopped: %w", err)
		}
	}
	return nil
}

// abortedIfMissing takes the error of a request about a write's own temporary file.
func abortedIfMissing(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return errTempGone
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
