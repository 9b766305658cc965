package chaos

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// trapWait is how long a fault waits for the write that it wants to interrupt.
// There may be none: other faults move leaders, and stop the store.
const trapWait = 8 * time.Second

// trap holds back an agent's next write of a key with this suffix. release lets
// it through, even if the agent has died since, and waits for the store's answer.
func (t *trial) trap(ctx context.Context, a *agent, suffix string) (caught string, release func()) {
	keys, released, answered := make(chan string, 1), make(chan struct{}), make(chan struct{})
	hits := a.proxy.Inject(testenv.Rule{
		Times: 1,
		Match: func(r testenv.Request) bool {
			return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, suffix)
		},
		Fault: func(e *testenv.Exchange) {
			defer close(answered)
			keys <- e.URL.Path
			<-released
			e.Pass()
		},
	})
	release = sync.OnceFunc(func() {
		if close(released); hits() > 0 {
			<-answered
		}
	})
	select {
	case key := <-keys:
		return "while it writes " + key[max(0, strings.Index(key, "seed")):], release
	case <-time.After(trapWait):
	case <-ctx.Done():
	}
	return "between writes", release
}

func (t *trial) killAgent(ctx context.Context, d dice) error {
	return t.crash(ctx, d, func(*agent) error { return nil })
}

// wipeCheckpoint has an agent come back to no checkpoint, or to noise in its place.
func (t *trial) wipeCheckpoint(ctx context.Context, d dice) error {
	return t.crash(ctx, d, func(a *agent) error {
		if d.heads() {
			t.note("remove the checkpoint of %s", a)
			return os.RemoveAll(a.stateDir)
		}
		t.note("overwrite the checkpoint of %s", a)
		files, err := os.ReadDir(a.stateDir)
		for _, file := range files {
			err = errors.Join(err, os.WriteFile(filepath.Join(a.stateDir, file.Name()), []byte(strings.Repeat("noise", 8<<10)), 0o600))
		}
		return err
	})
}

// crash kills an agent at one step of an upload, and starts it again.
func (t *trial) crash(ctx context.Context, d dice, meanwhile func(*agent) error) error {
	a, err := t.busyAgent(ctx, d)
	if err != nil {
		return err
	}
	caught, release := t.trap(ctx, a, pick(d, []string{".log", ".index", manifestName}))
	defer release()
	if err := a.alive(); err != nil {
		return err
	}
	t.note("kill %s %s", a, caught)
	a.kill()
	if d.heads() { // Otherwise the dead agent's write lands behind its successor's back.
		release()
	}
	err = meanwhile(a)
	sleep(ctx, d.between(0, 2*time.Second))
	return errors.Join(err, a.start(ctx))
}

// pauseAgent freezes an agent in the middle of a commit, until other agents have
// taken over its partitions and committed too. Only the store can refuse it then.
func (t *trial) pauseAgent(ctx context.Context, d dice) error {
	a, err := t.busyAgent(ctx, d)
	if err != nil {
		return err
	}
	caught, release := t.trap(ctx, a, manifestName)
	defer release()
	t.note("pause %s %s", a, caught)
	if err := a.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	err = t.takeOver(ctx, a)
	release()
	// At once, since the new leader's agent would soon repair an overwritten manifest.
	err = errors.Join(err, t.watch.check(ctx))
	return errors.Join(err, a.process.Signal(syscall.SIGCONT))
}

// takeOver moves a broker's leaderships, and waits until newer records are archived.
func (t *trial) takeOver(ctx context.Context, from *agent) error {
	now, err := t.placement(ctx)
	if err != nil {
		return err
	}
	moved, ends := now.handedOver(from.broker.ID), map[partition]int64{}
	if err := t.place(ctx, moved); err != nil {
		return err
	}
	for p := range moved {
		ends[p] = t.load.end(p) + 1
	}
	return t.watch.waitCovered(ctx, ends)
}
