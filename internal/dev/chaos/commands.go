package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// commands runs the sediment binary on one store, as a user would.
type commands struct {
	program, store string
	// identityFile is given to those that read records. The agents' commands have none.
	identityFile string
}

func (c commands) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.program, append(args, "--store", c.store)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SEDIMENT_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// output returns what a command that succeeds prints.
func (c commands) output(ctx context.Context, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := c.command(ctx, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		tail := stdout[max(0, len(stdout)-2048):]
		return nil, fmt.Errorf("sediment %s: %w\n%s%s", strings.Join(args, " "), err, tail, &stderr)
	}
	return stdout, nil
}

// jsonLines runs a command that prints one T a line.
func jsonLines[T any](ctx context.Context, c commands, args ...string) (all []T, _ error) {
	stdout, err := c.output(ctx, args...)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(stdout) {
		var value T
		if err := json.Unmarshal(line, &value); err != nil {
			return nil, fmt.Errorf("sediment %s printed %q: %w", args[0], line, err)
		}
		all = append(all, value)
	}
	return all, nil
}

func (c commands) extents(ctx context.Context) (extents, error) {
	lines, err := jsonLines[extent](ctx, c, "ls", "--json")
	all := extents{}
	for _, e := range lines {
		all[e.partition] = e
	}
	return all, err
}

func (c commands) consume(ctx context.Context, topic string, flags ...string) (records []record, _ error) {
	type header struct{ Key, Value string }
	type consumed struct {
		record
		Headers []header
	}
	args := append([]string{"consume", "--topic", topic, "--format", "json", "--identity-file", c.identityFile}, flags...)
	lines, err := jsonLines[consumed](ctx, c, args...)
	for _, line := range lines {
		if len(line.Headers) == 1 && line.Headers[0].Key == idHeader {
			line.ID = line.Headers[0].Value
		}
		records = append(records, line.record)
	}
	return records, err
}
