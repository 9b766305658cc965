package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// One archive is built by agents that each die at another write: first before the store has it, then after.
func TestKilledAtEachWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	p.pin()
	for _, suffix := range []string{"/archive.json", p.id + ".json", "/manifest.json", ".log", ".index", ".timeindex", "/manifest.json"} {
		for _, lands := range []bool{false, true} {
			p.produce(100)
			reached := make(chan struct{}, 1)
			proxy.Inject(testenv.Rule{
				Match: func(r testenv.Request) bool {
					return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, suffix)
				},
				Fault: func(e *testenv.Exchange) {
					if lands {
						e.Forward()
					}
					select {
					case reached <- struct{}{}:
					default:
					}
					e.Hang()
				},
			})
			doomed := start(t, r.agentCommand())
			waitFor(t, "it writes "+suffix, func() bool { return len(reached) > 0 })
			doomed.kill()
			proxy.Heal()
		}
	}

	agent := r.startAgent()
	p.waitEnd(p.rolled())
	agent.stop()
	p.requireCopy(p.rolled())
	r.read("gc").ok(t)
	r.waitOnlyNamed()
}
