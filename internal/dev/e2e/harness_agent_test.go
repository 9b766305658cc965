package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// agent is a running "sediment run". A test that fails prints its log.
type agent struct {
	*process
	address string
}

// startAgent returns once the agent has opened the archive.
func (r *rig) startAgent(flags ...string) *agent {
	r.t.Helper()
	return startAgent(r.t, r.agentCommand(flags...))
}

var servedAddress = regexp.MustCompile(`"address":"([^"]+)".*serving /healthz`)

func startAgent(t *testing.T, cmd *exec.Cmd) *agent {
	t.Helper()
	a := startUnreadyAgent(t, cmd)
	a.waitStatus("/readyz", http.StatusOK)
	return a
}

// startUnreadyAgent returns once the agent serves HTTP.
func startUnreadyAgent(t *testing.T, cmd *exec.Cmd) *agent {
	t.Helper()
	a := &agent{process: start(t, cmd)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of %s:\n%s", cmd, &a.stderr)
		}
	})
	a.waitLog("serving /healthz")
	a.address = servedAddress.FindStringSubmatch(a.stderr.String())[1]
	return a
}

// stop sends SIGTERM, and requires a clean exit.
func (a *agent) stop() {
	a.t.Helper()
	require.Empty(a.t, a.signal(syscall.SIGTERM).ok(a.t), "logs belong on standard error")
}

// waitFor fails at once if the agent ends.
func (a *agent) waitFor(what string, done func() bool) {
	a.t.Helper()
	waitFor(a.t, what, func() bool {
		require.True(a.t, a.running(), "the agent ended before %s", what)
		return done()
	})
}

func (a *agent) logged(text string) bool { return strings.Contains(a.stderr.String(), text) }

func (a *agent) waitLog(text string) {
	a.t.Helper()
	a.waitFor("the log says "+text, func() bool { return a.logged(text) })
}

// waitStatus returns the body of the first answer with this status.
func (a *agent) waitStatus(path string, want int) (body string) {
	a.t.Helper()
	a.waitFor(fmt.Sprint(path, " answers ", want), func() bool {
		var status int
		status, body = a.get(path)
		return status == want
	})
	return body
}

func (a *agent) requireStatus(path string, want int) {
	a.t.Helper()
	status, body := a.get(path)
	require.Equal(a.t, want, status, "%s says: %s", path, body)
}

func (a *agent) get(path string) (status int, body string) {
	a.t.Helper()
	response, err := (&http.Client{Timeout: waitTimeout}).Get("http://" + a.address + path)
	require.NoError(a.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(a.t, err)
	return response.StatusCode, string(data)
}

// metric takes a name without "sediment_".
func (a *agent) metric(name string) int64 {
	a.t.Helper()
	_, body := a.get("/metrics")
	line := regexp.MustCompile(`(?m)^sediment_` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(body)
	require.NotNil(a.t, line, "no metric is called %s", name)
	value, err := strconv.ParseFloat(line[1], 64)
	require.NoError(a.t, err)
	return int64(value)
}

func (a *agent) waitMetric(name string, want int64) {
	a.t.Helper()
	a.waitFor(fmt.Sprint(name, " is ", want), func() bool { return a.metric(name) == want })
}
