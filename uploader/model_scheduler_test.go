package uploader

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
)

var errCrashed = errors.New("the actor has crashed")

// interleaver runs actors one store request at a time, in an order that a seed
// decides. It works inside a synctest bubble.
type interleaver struct {
	store  *memstoretest.Store
	random *rand.Rand

	mu      sync.Mutex
	waiting []*request
	running int
	started int
}

type actor struct {
	id    int
	crash context.CancelFunc
	// asleep is how many steps pass before its next request is served.
	asleep int
	// loseAnswer makes the request that is being served land, and fail.
	loseAnswer atomic.Bool
	// frail actors crash and lose answers more often. One that has crashed makes no further request.
	frail, crashed atomic.Bool
}

// frail is for an actor whose every request matters.
func frail(act func(context.Context)) func(context.Context) {
	return func(ctx context.Context) {
		ctx.Value(actorKey{}).(*actor).frail.Store(true)
		act(ctx)
	}
}

func (a *actor) kill() {
	a.crashed.Store(true)
	a.crash()
}

type request struct {
	actor *actor
	op    memstoretest.Op
	key   string
	serve chan error
}

type actorKey struct{}

func newInterleaver(s *memstoretest.Store, seed uint64) *interleaver {
	st := &interleaver{store: s, random: rand.New(rand.NewPCG(seed, 0))}
	s.Before(func(ctx context.Context, op memstoretest.Op, key string) error {
		who, ok := ctx.Value(actorKey{}).(*actor)
		if !ok {
			return nil
		}
		if who.crashed.Load() {
			return errCrashed
		}
		r := &request{who, op, key, make(chan error)}
		st.mu.Lock()
		st.waiting = append(st.waiting, r)
		st.mu.Unlock()
		return <-r.serve
	})
	s.After(func(ctx context.Context, _ memstoretest.Op, _ string) error {
		if who, ok := ctx.Value(actorKey{}).(*actor); ok && who.loseAnswer.Load() {
			return errStore
		}
		return nil
	})
	return st
}

func (s *interleaver) enter(act func(context.Context)) {
	s.started++
	who := &actor{id: s.started}
	ctx, crash := context.WithCancel(context.WithValue(context.Background(), actorKey{}, who))
	who.crash = crash
	s.count(1)
	go func() {
		defer s.count(-1)
		defer crash()
		act(ctx)
	}()
	synctest.Wait()
}

// killAll lets a test that has failed leave its bubble.
func (s *interleaver) killAll() {
	for s.count(0) > 0 {
		if r := s.next(); r != nil {
			r.actor.kill()
			r.serve <- errCrashed
		}
		time.Sleep(time.Second)
	}
}

func (s *interleaver) count(change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running += change
	return s.running
}

var randomPart = regexp.MustCompile(`-[0-9a-f]{16}|_probe/.*`)

// step serves one request, or lets time pass. It reports whether the request could change the store.
func (s *interleaver) step() (wrote bool) {
	r := s.next()
	if r == nil {
		time.Sleep(100 * time.Millisecond)
		synctest.Wait()
		return false
	}
	var verdict error
	writes := r.op == memstoretest.Put || r.op == memstoretest.PutIf || r.op == memstoretest.Delete
	switch dice, isFrail := s.random.IntN(600), r.actor.frail.Load(); {
	case r.actor.crashed.Load():
		verdict = errCrashed
	case isFrail && (dice >= 599 || writes && dice >= 594):
		r.actor.loseAnswer.Store(true)
	case isFrail && (writes && dice >= 590 || r.op == memstoretest.PutIf && dice >= 550):
		r.actor.loseAnswer.Store(true)
		r.actor.crashed.Store(true) // The request lands, and is its last.
		defer r.actor.crash()
	case dice < 1:
		r.actor.kill()
		if verdict = errCrashed; r.op == memstoretest.Put {
			s.store.Plant(r.key)
		}
	case dice < 2:
		verdict = errStore
	case dice < 30 && r.op == memstoretest.PutIf:
		r.actor.loseAnswer.Store(true)
	}
	r.serve <- verdict
	synctest.Wait()
	r.actor.loseAnswer.Store(false)
	// The worst pauses are those between a decision and its effect.
	if s.random.IntN(20) == 0 && r.op != memstoretest.Put {
		r.actor.asleep = s.random.IntN(300)
	}
	return r.op == memstoretest.PutIf || r.op == memstoretest.Delete
}

func (s *interleaver) next() *request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var awake []*request
	counted := map[*actor]bool{}
	for _, r := range s.waiting {
		if !counted[r.actor] {
			counted[r.actor], r.actor.asleep = true, max(r.actor.asleep-1, 0)
		}
		if r.actor.asleep == 0 {
			awake = append(awake, r)
		}
	}
	if len(awake) == 0 {
		return nil
	}
	slices.SortFunc(awake, func(a, b *request) int {
		return cmp.Or(cmp.Compare(a.actor.id, b.actor.id), cmp.Compare(a.op, b.op),
			cmp.Compare(randomPart.ReplaceAllString(a.key, ""), randomPart.ReplaceAllString(b.key, "")))
	})
	chosen := awake[s.random.IntN(len(awake))]
	s.waiting = slices.DeleteFunc(s.waiting, func(r *request) bool { return r == chosen })
	return chosen
}
