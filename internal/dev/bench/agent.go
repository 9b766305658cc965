//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const pollInterval = 50 * time.Millisecond

// agent is a running "sediment run".
type agent struct {
	*process
	http string
}

// startAgent archives the cluster's broker with default settings but for flags.
func (r *harness) startAgent(ctx context.Context, c *testenv.Cluster, to destination, flags ...string) (*agent, error) {
	state, err := r.newDir("state")
	if err != nil {
		return nil, err
	}
	p, err := r.start(ctx, r.dir, nil, append([]string{
		r.binary, "run", "--log-dir", c.Brokers[0].LogDirs[0], "--brokers", c.Brokers[0].Address,
		"--store", to.url(), "--retention", "90d", "--state-dir", state, "--http", "127.0.0.1:0",
	}, flags...)...)
	if err != nil {
		return nil, err
	}
	address, err := p.loggedAddress("/metrics")
	return &agent{p, "http://" + address}, err
}

// loggedAddress waits for a log line whose message has the words, and returns its address.
func (p *process) loggedAddress(words string) (string, error) {
	for {
		for text := range strings.Lines(contents(p.logPath)) {
			var event struct{ Address, Message string }
			if json.Unmarshal([]byte(text), &event) == nil && event.Address != "" && strings.Contains(event.Message, words) {
				return event.Address, nil
			}
		}
		if err := sleep(p.running, pollInterval); err != nil {
			return "", fmt.Errorf("wait for the log to say %q: %w", words, err)
		}
	}
}

// metric returns a series, named without "sediment_". It is 0 until the agent has it.
func (a *agent) metric(name string) (float64, error) {
	samples, err := scrape(a.running, a.http+"/metrics")
	return samples["sediment_"+name], err
}

// await waits until a metric has reached a value.
func (a *agent) await(name string, want int) error {
	for {
		got, err := a.metric(name)
		if err == nil && got >= float64(want) {
			return nil
		}
		if ended := sleep(a.running, pollInterval); ended != nil {
			return fmt.Errorf("%s is %.0f, not %d: %w", name, got, want, errors.Join(err, ended))
		}
	}
}
