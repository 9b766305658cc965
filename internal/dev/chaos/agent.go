package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// agent is the "sediment run" of one broker. It has a proxy of its own.
type agent struct {
	broker                        *testenv.Broker
	proxy                         *testenv.Proxy
	commands                      commands
	configPath, stateDir, logPath string

	process *testenv.Child
	// logStart is where the running process's lines begin in the log.
	logStart int
}

func (a *agent) String() string { return fmt.Sprint("agent ", a.broker.ID) }

// start returns once the agent is at work.
func (a *agent) start(ctx context.Context) error {
	if err := a.launch(ctx); err != nil {
		return err
	}
	return a.waitAnswer(ctx, "/readyz", http.StatusOK, "")
}

func (a *agent) launch(ctx context.Context) (err error) {
	cmd := a.commands.command(context.WithoutCancel(ctx), "run",
		"--config", a.configPath, "--broker-config", a.broker.ConfigPath, "--state-dir", a.stateDir)
	a.logStart = len(a.log())
	a.process, err = testenv.StartChild(cmd, a.logPath)
	return err
}

// waitAnswer waits until a route has a status, and a body that matches a pattern.
func (a *agent) waitAnswer(ctx context.Context, route string, status int, pattern string) error {
	want := regexp.MustCompile(pattern)
	return waitUntil(ctx, fmt.Sprintf("%s answers %s with %d %s", a, route, status, pattern),
		func(ctx context.Context) error {
			got, body, err := a.get(ctx, route)
			if err == nil && (got != status || !want.Match(body)) {
				err = fmt.Errorf("it says %d %.500s", got, body)
			}
			return errors.Join(err, a.alive())
		})
}

var servedAddress = regexp.MustCompile(`"address":"([^"]+)".*serving /healthz`)

func (a *agent) get(ctx context.Context, route string) (status int, body []byte, _ error) {
	served := servedAddress.FindAllSubmatch(a.log()[a.logStart:], -1)
	if served == nil {
		return 0, nil, fmt.Errorf("%s has no address for HTTP", a.logPath)
	}
	address := string(served[len(served)-1][1])
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+route, http.NoBody)
	if err != nil {
		return 0, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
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
