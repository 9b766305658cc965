package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// agentSettings make tails, expiry and sweeps frequent, so that they race with the faults.
const agentSettings = `retention: forever
max_upload_interval: 3s
rescan_interval: 2s
retention_interval: 2s
sweep_interval: 15s
http: 127.0.0.1:0
log_level: debug
log_format: json
topics:
  - {match: "%s", retention: %s}
  - {match: "%s*"}
  - {match: "*", upload: false}
`

// agent is the "sediment run" of one broker. It has a proxy of its own.
type agent struct {
	broker                        *testenv.Broker
	proxy                         *testenv.Proxy
	commands                      commands
	configPath, stateDir, logPath string

	process *testenv.Child
}

func (a *agent) String() string { return fmt.Sprint("agent ", a.broker.ID) }

// start returns once the agent is at work. An agent exits if it cannot open the
// store, so this starts it again as a service manager would.
func (a *agent) start(ctx context.Context) error {
	const started = `"agent started"`
	before := bytes.Count(a.log(), []byte(started))
	a.process = nil
	return waitUntil(ctx, a.String()+" has started", func(context.Context) (err error) {
		if bytes.Count(a.log(), []byte(started)) > before {
			return nil
		}
		if a.process == nil || a.process.Ended() != nil {
			cmd := a.commands.command(context.WithoutCancel(ctx), "run",
				"--config", a.configPath, "--broker-config", a.broker.ConfigPath, "--state-dir", a.stateDir)
			a.process, err = testenv.StartChild(cmd, a.logPath)
		}
		return errors.Join(err, fmt.Errorf("see %s", a.logPath))
	})
}

func (a *agent) log() []byte {
	log, _ := os.ReadFile(a.logPath) // There is none before the first start.
	return log
}

// alive returns an error if the agent has ended by itself, which nothing may make it do.
func (a *agent) alive() error {
	if state := a.process.Ended(); state != nil {
		return fmt.Errorf("%s ended by itself: %s", a, state)
	}
	return nil
}

func (a *agent) kill() {
	if a.process != nil {
		a.process.Kill()
	}
}

// The agent survives a worker's panic, and a killed one never reports its races by exit status.
var crashed = regexp.MustCompile(`(?m)^.*(DATA RACE|panic|fatal error).*$`)

// stop requires a clean exit, and a log without a crash.
func (a *agent) stop() error {
	a.process.Stop(waitTimeout)
	if line := crashed.Find(a.log()); line != nil {
		return fmt.Errorf("%s logged: %s", a, line)
	}
	if state := a.process.Ended(); !state.Success() {
		return fmt.Errorf("%s did not stop cleanly: %s", a, state)
	}
	return nil
}
