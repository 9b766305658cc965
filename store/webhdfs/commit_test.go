package webhdfs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
)

const (
	recordKey    = "dir/key"
	anyVersion   = "any"
	endOfContent = "end"
)

// history watches one key from inside the NameNode. Each content states the version that its writer expected.
type history struct {
	*model
	t        *testing.T
	contents sync.Map // by version
	landed   sync.Map // by content
	// delayed holds the requests that are still in the network.
	delayed sync.WaitGroup
}

func newHistory(t *testing.T, pageSize int) *history {
	h := &history{model: newModel(pageSize), t: t}
	h.onReplace = func(old file, renamed *inode) {
		text := string(renamed.data)
		fields := strings.Split(text, "|")
		if assert.Equal(t, endOfContent, fields[len(fields)-1], "a part of a write landed") && fields[1] != anyVersion {
			assert.EqualValues(t, old.version(), fields[1], "%s won, and is stale", fields[0])
		}
		h.contents.Store(renamed.file("").version(), text)
		h.landed.Store(text, true)
	}
	return h
}

func (h *history) putIf(s store.Store, name string, expected store.Version) (store.Version, error) {
	text := fmt.Sprintf("%s|%s|%s", name, expected, endOfContent)
	version, err := s.PutIf(h.t.Context(), recordKey, []byte(text), expected)
	if err == nil {
		stored, _ := h.contents.Load(version)
		assert.Equal(h.t, text, stored, "a write that was accepted did not land as its version")
	}
	return version, err
}

func (h *history) put(s store.Store, name string) error {
	text := fmt.Sprintf("%s|%s|%s", name, anyVersion, endOfContent)
	err := s.Put(h.t.Context(), recordKey, strings.NewReader(text), int64(len(text)))
	if _, landed := h.landed.Load(text); err == nil {
		assert.True(h.t, landed, "a put that was accepted did not land")
	}
	return err
}

func (h *history) get(s store.Store) (store.Version, error) {
	data, version, err := s.Get(h.t.Context(), recordKey)
	if err == nil {
		stored, _ := h.contents.Load(version)
		assert.Equal(h.t, stored, string(data), "a reader got other content than its version's")
	}
	return version, err
}

// advance makes so many versions, with a writer that no fault touches.
func (h *history) advance(versions int) store.Version {
	s := h.connect(h.t, reliable)
	version, err := h.get(s)
	if !errors.Is(err, store.ErrNotFound) {
		require.NoError(h.t, err)
	}
	for range versions {
		version, err = h.putIf(s, "a healthy writer", version)
		require.NoError(h.t, err)
	}
	return version
}

// requireRecovers waits for all that is late. The next writer then commits, and leaves one file.
func (h *history) requireRecovers() {
	h.delayed.Wait()
	h.advance(1)
	require.Equal(h.t, []string{"key"}, h.names("dir"))
}

func (h *history) applyAfter(d time.Duration, apply func() error) {
	h.delayed.Go(func() {
		time.Sleep(d)
		_ = apply() // Nobody waits for this answer.
	})
}

// A fault happens to one request. After one that is fatal, nothing more is heard of the process.
type fault struct {
	name    string
	isFatal bool
	strike  func(h *history, d time.Duration, apply func() error) error
}

func lost(*history, time.Duration, func() error) error { return errBroken }

func answerLost(_ *history, _ time.Duration, apply func() error) error {
	_ = apply()
	return errBroken
}

func late(h *history, d time.Duration, apply func() error) error {
	h.applyAfter(d, apply)
	return errBroken
}

var faults = []fault{
	{"is lost", false, lost},
	{"loses its answer", false, answerLost},
	{"arrives late", false, late},
	{"is lost in a crash", true, lost},
	{"is the last before a crash", true, answerLost},
	{"arrives after a crash", true, late},
	{"is sent after a pause", false, func(_ *history, d time.Duration, apply func() error) error {
		time.Sleep(d)
		return apply()
	}},
	{"is followed by a pause", false, func(_ *history, d time.Duration, apply func() error) error {
		defer time.Sleep(d)
		return apply()
	}},
	{"arrives again much later", false, func(h *history, d time.Duration, apply func() error) error {
		h.applyAfter(d, apply)
		return apply()
	}},
	{"is repeated, and answered the second time", false, func(_ *history, _ time.Duration, apply func() error) error {
		_ = apply()
		return apply()
	}},
}

// faulty returns a network on which choose picks each request's fault, or none.
func (h *history) faulty(choose func() (*fault, time.Duration)) network {
	crashed := false
	return func(_ string, apply func() error) error {
		if crashed {
			return errBroken
		}
		f, d := choose()
		if f == nil {
			time.Sleep(d)
			return apply()
		}
		crashed = f.isFatal
		return f.strike(h, d, apply)
	}
}

func TestEachFaultAtEachRequestOfAWrite(t *testing.T) {
	t.Parallel()
	remove := func(h *history) { require.NoError(h.t, h.connect(h.t, reliable).Delete(h.t.Context(), recordKey)) }
	meanwhile := map[string]func(*history){
		"nothing":       func(*history) {},
		"a version":     func(h *history) { h.advance(1) },
		"many versions": func(h *history) { h.advance(20) },
		"a put":         func(h *history) { require.NoError(h.t, h.put(h.connect(h.t, reliable), "a put")) },
		"a delete":      remove,
		"a new life":    func(h *history) { remove(h); h.advance(2) },
	}
	for event, happen := range meanwhile {
		for _, f := range faults {
			for _, c := range []struct{ pageSize, versions int }{{1000, 0}, {1000, 2}, {1, 0}, {1, 2}} {
				t.Run(fmt.Sprintf("%s, a request %s, %+v", event, f.name, c), func(t *testing.T) {
					for request, reached := 1, true; reached; request++ {
						synctest.Test(t, func(t *testing.T) {
							h := newHistory(t, c.pageSize)
							reached = h.interrupt(h.advance(c.versions), request, f, happen)
						})
						require.True(t, reached || request > 4, "a write has four requests")
					}
				})
			}
		}
	}
}

// interrupt strikes one request of a write, and lets something happen while the fault lasts.
// It is false if the write has fewer requests.
func (h *history) interrupt(expected store.Version, request int, f fault, happen func(*history)) bool {
	sent := 0
	victim := h.connect(h.t, h.faulty(func() (*fault, time.Duration) {
		if sent++; sent == request {
			return &f, time.Hour
		}
		return nil, 0
	}))
	var writer sync.WaitGroup
	writer.Go(func() { _, _ = h.putIf(victim, fmt.Sprint("the writer with a fault at request ", request), expected) })
	time.Sleep(abandonedAge / 2)
	if _, err := h.get(h.connect(h.t, reliable)); expected != store.Absent {
		require.NoError(h.t, err, "the old or the new content can be read")
	}
	happen(h)
	writer.Wait()
	h.requireRecovers()
	return sent >= request
}

func TestWritersAndReadersUnderRandomFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHistory(t, []int{1000, 1, 3}[seed%3])
				var processes sync.WaitGroup
				for process := range uint64(8) {
					processes.Go(func() { h.work(rand.New(rand.NewPCG(seed, process)), process) })
				}
				processes.Wait()
				h.requireRecovers()
				commits := 0
				for range h.contents.Range {
					commits++
				}
				require.GreaterOrEqual(t, commits, 6, "the writers get ahead")
			})
		})
	}
}

// work is a process that reads and writes the key, and starts again after each write as if it had crashed.
func (h *history) work(random *rand.Rand, process uint64) {
	exists := false
	for turn := range 12 {
		sent, struck := 0, []int{1 + random.IntN(20), 1 + random.IntN(20)}
		s := h.connect(h.t, h.faulty(func() (*fault, time.Duration) {
			if sent++; !slices.Contains(struck, sent) {
				return nil, time.Duration(random.Int64N(int64(50 * time.Millisecond)))
			}
			return &faults[random.IntN(len(faults))], time.Duration(random.Int64N(int64(8 * time.Second)))
		}))
		name := fmt.Sprintf("process %d in turn %d", process, turn)
		version, err := h.get(s)
		missing := errors.Is(err, store.ErrNotFound)
		assert.False(h.t, missing && exists, "a key that is never deleted was not found")
		exists = exists || err == nil
		switch {
		case random.IntN(10) == 0:
			_ = h.put(s, name)
		case err == nil || missing:
			_, _ = h.putIf(s, name, version)
		}
	}
}

func TestOneOfEightWritersWinsHoweverSlowTheCluster(t *testing.T) {
	t.Parallel()
	for _, latency := range []time.Duration{time.Millisecond, 300 * time.Millisecond, 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			h := newHistory(t, 1000)
			for round := range uint64(30) {
				version := h.advance(0)
				errs := make([]error, 8)
				var writers sync.WaitGroup
				for i := range errs {
					random := rand.New(rand.NewPCG(round, uint64(i)))
					s := h.connect(t, h.faulty(func() (*fault, time.Duration) {
						return nil, time.Duration(random.Int64N(int64(latency)))
					}))
					writers.Go(func() { _, errs[i] = h.putIf(s, fmt.Sprint("writer ", i), version) })
				}
				writers.Wait()
				winners := 0
				for _, err := range errs {
					if !errors.Is(err, store.ErrConflict) {
						require.NoError(t, err)
						winners++
					}
				}
				require.Equal(t, 1, winners, "round %d, with requests of up to %s", round, latency)
			}
		})
	}
}

func TestADeadWriterDelaysTheNextBrieflyOrNotAtAll(t *testing.T) {
	t.Parallel()
	for deadFor, delay := range map[time.Duration]time.Duration{0: 3 * time.Second, 2 * abandonedAge: 0} {
		synctest.Test(t, func(t *testing.T) {
			h := newHistory(t, 1000)
			h.add(tempOf(recordKey, newTempID(conditional)), false)
			time.Sleep(deadFor)
			start := time.Now() // The clock is the test's own.
			h.requireRecovers()
			require.LessOrEqual(t, time.Since(start), delay)
		})
	}
}

func TestAPutDoesNotOustASlowerPut(t *testing.T) {
	t.Parallel()
	h := newHistory(t, 1000)
	slower := tempOf(recordKey, newTempID(unconditional))
	h.add(slower, false)
	require.NoError(t, h.put(h.connect(t, reliable), "a put"))
	require.NotNil(t, h.find(slower))
}

func TestRequestsOfEachCall(t *testing.T) {
	t.Parallel()
	h := newHistory(t, 1000)
	version := h.advance(1)
	var requests []string
	s := h.connect(t, func(op string, apply func() error) error {
		requests = append(requests, op)
		return apply()
	})
	_, errPutIf := h.putIf(s, "a writer", version)
	_, errGet := h.get(s)
	require.NoError(t, errors.Join(errPutIf, errGet, h.put(s, "a put")))
	require.Equal(t, "create close list rename status open status create close list rename", strings.Join(requests, " "))
}
