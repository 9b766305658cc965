package status

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const patience = 2 * time.Minute

// browser is one tab of Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	answers  *bufio.Reader
	session  string
	calls    int
	// events has the parameters of all so far, by name.
	events map[string][]string
}

type params = map[string]any

func newBrowser(t *testing.T) *browser {
	program, home := testenv.Installed(t, "chromium"), t.TempDir()
	theirIn, commands, err := os.Pipe()
	require.NoError(t, err)
	answers, theirOut, err := os.Pipe()
	require.NoError(t, err)
	// The sandbox does not start for root or in most containers. Only this test's page is loaded.
	cmd := exec.Command(program, "--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--user-data-dir="+home, "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--disable-breakpad", "--disable-extensions", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "about:blank")
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirIn, theirOut}, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	_, _ = theirIn.Close(), theirOut.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _ = cmd.Wait(), commands.Close(), answers.Close()
	})
	require.NoError(t, answers.SetDeadline(time.Now().Add(2*patience)))

	b := &browser{t: t, commands: commands, answers: bufio.NewReader(answers), events: map[string][]string{}}
	target := call[struct{ TargetID string }](b, "Target.createTarget", params{"url": "about:blank"}).TargetID
	b.session = call[struct{ SessionID string }](b, "Target.attachToTarget", params{"targetId": target, "flatten": true}).SessionID
	for _, domain := range []string{"Page", "Network", "Log"} {
		call[struct{}](b, domain+".enable", params{})
	}
	return b
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (b *browser) next() (m message) {
	text, err := b.answers.ReadBytes(0)
	require.NoError(b.t, err)
	require.NoError(b.t, json.Unmarshal(text[:len(text)-1], &m))
	b.events[m.Method] = append(b.events[m.Method], string(m.Params))
	return m
}

func call[Result any](b *browser, method string, arguments params) (result Result) {
	b.t.Helper()
	b.calls++
	request := params{"id": b.calls, "method": method, "params": arguments}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	require.NoError(b.t, err)
	_, err = b.commands.Write(append(text, 0))
	require.NoError(b.t, err)
	for {
		if m := b.next(); m.ID == b.calls {
			require.Empty(b.t, string(m.Error), method)
			require.NoError(b.t, json.Unmarshal(m.Result, &result))
			return result
		}
	}
}

func evaluate[Value any](b *browser, expression string) Value {
	b.t.Helper()
	answer := call[struct {
		Result           struct{ Value Value }
		ExceptionDetails json.RawMessage
	}](b, "Runtime.evaluate", params{"expression": expression, "returnByValue": true})
	require.Empty(b.t, string(answer.ExceptionDetails), expression)
	return answer.Result.Value
}

// loading waits for the page that act leads to.
func (b *browser) loading(act func()) {
	const loaded = "Page.loadEventFired"
	before := len(b.events[loaded])
	for act(); len(b.events[loaded]) == before; {
		b.next()
	}
}

func (b *browser) open(url string, width int) {
	call[struct{}](b, "Emulation.setDeviceMetricsOverride", params{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false})
	b.loading(func() { call[struct{}](b, "Page.navigate", params{"url": url}) })
}

func (b *browser) click(selector string) {
	b.loading(func() { evaluate[struct{}](b, "document.querySelector('"+selector+"').click()") })
}

func (b *browser) texts(selector string) []string {
	return evaluate[[]string](b, "[...document.querySelectorAll('"+selector+"')].map(e => e.innerText)")
}
