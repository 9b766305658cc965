package webhdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/store"
)

// These decide only when a writer is taken for dead and must queue again. What is stored depends on no time.
const (
	// The first in a queue gets this many of the retry policy's first pauses, which is 2.4 seconds by
	// default, and the time of so many listings, so that writers on a slow cluster do not oust each other.
	patiencePauses, patienceListings = 32, 8
	maxPatience                      = 30 * time.Second
	// A temporary file that is this much older than a writer's own is not waited for.
	abandonedAge = time.Minute
)

var (
	errTempGone    = fmt.Errorf("%w: its temporary file was removed", store.ErrAborted)
	errUnconfirmed = errors.New("a rename got no answer, and could not be confirmed")
)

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

// sibling returns a write beside w that is never committed.
func (w *write) sibling() *write { return &write{target: w.target, id: newTempID(unconditional)} }

func isConditional(id string) bool { return strings.HasPrefix(id, conditional) }

// queue is a key's file and its temporary files.
type queue struct {
	current file            // zero if there is none
	temps   map[string]file // by id
}

// ahead returns, in order, the ids of the writes that must end before w may commit.
// Unconditional ones need no order among themselves.
func (q queue) ahead(w *write) (ids []string) {
	for id, temp := range q.temps {
		if temp.id < q.temps[w.id].id && (isConditional(id) || isConditional(w.id)) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(q.temps[a].id, q.temps[b].id) })
	return ids
}

// waiter times the first in a queue.
type waiter struct {
	patience       time.Duration
	first          string
	firstSince     time.Time
	slowestListing time.Duration
}

// isOverdue takes the first in the queue, and how long before the waiter it last wrote.
func (w *waiter) isOverdue(first string, age time.Duration) bool {
	if first != w.first {
		w.first, w.firstSince = first, time.Now()
	}
	return age > abandonedAge || time.Since(w.firstSince) > min(w.patience+patienceListings*w.slowestListing, maxPatience)
}

// check returns an error if w can never commit.
func (q queue) check(w *write) error {
	own, queued := q.temps[w.id]
	switch {
	case isConditional(w.id) && q.current.version() != w.expected:
		return refusal(store.ErrConflict, "with a listing that shows another version")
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
	if landed, err := s.waitForTurn(ctx, w); landed || err != nil {
		return err
	}
	err := s.files.replace(ctx, w.temp(), w.target)
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// The queue shows whether the file was removed, or renamed by a request that something repeated.
	if landed, err := s.waitForTurn(ctx, w); landed || err != nil {
		return err
	}
	return errTempGone
}

// waitForTurn returns once a listing shows that no write is ahead of w, and that its condition holds.
// landed means that w is the key's file already, by a rename whose answer was lost.
func (s *service) waitForTurn(ctx context.Context, w *write) (landed bool, _ error) {
	waiting := waiter{patience: patiencePauses * s.retries.InitialBackoff}
	for pause := s.retries.InitialBackoff / 8; ; pause = min(2*pause, 4*s.retries.InitialBackoff) {
		asked := time.Now()
		q, err := s.readQueue(ctx, w.target)
		if err != nil {
			return false, err
		}
		waiting.slowestListing = max(waiting.slowestListing, time.Since(asked))
		if w.version != store.Absent && q.current.version() == w.version {
			return true, s.confirm(ctx, w)
		}
		if err := q.check(w); err != nil {
			return false, err
		}
		own, ahead := q.temps[w.id], q.ahead(w)
		w.version = own.version()
		if len(ahead) == 0 {
			return false, nil
		}
		first := ahead[0]
		if waiting.isOverdue(first, time.Duration(own.modified-q.temps[first].modified)*time.Millisecond) {
			err = s.remove(ctx, tempOf(w.target, first))
		} else {
			err = times.Sleep(ctx, pause)
		}
		if err != nil {
			return false, err
		}
	}
}

// confirm is for a rename that shows, but was never answered. A NameNode shows a change before its journal
// has it, and a failover can then take it back. The journal keeps order, so a later write that is answered is proof.
func (s *service) confirm(ctx context.Context, w *write) error {
	later := w.sibling()
	defer s.discard(ctx, later)
	if err := s.upload(ctx, later, content{body: http.NoBody}); err != nil {
		return err
	}
	q, err := s.readQueue(ctx, w.target)
	if err != nil {
		return err
	}
	if _, hasLater := q.temps[later.id]; !hasLater || q.current.version() != w.version {
		return errUnconfirmed
	}
	return nil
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
