package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// waitTimeout bounds each wait, which takes seconds unless something is wrong.
	waitTimeout  = 2 * time.Minute
	pollInterval = 200 * time.Millisecond
)

// demo runs commands in a directory, and prints what it does.
type demo struct {
	out    io.Writer
	binary string
	dir    string
	steps  int
}

func (d *demo) step(title string) {
	d.steps++
	fmt.Fprintf(d.out, "\n%d. %s\n", d.steps, title)
}

// printf prints text under the current step.
func (d *demo) printf(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		fmt.Fprintln(d.out, "   "+strings.TrimRight(line, " \n"))
	}
}

func (d *demo) path(elements ...string) string {
	return filepath.Join(append([]string{d.dir}, elements...)...)
}

// command leaves out the user's settings, which might name a real store.
func (d *demo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.binary, args...)
	cmd.Dir = d.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SEDIMENT_") })
	return cmd
}

// show prints a command, runs it, and prints what it said.
func (d *demo) show(ctx context.Context, args ...string) error {
	d.printf("$ sediment %s", strings.Join(args, " "))
	output, err := d.command(ctx, args...).CombinedOutput()
	d.printf("%s", output)
	if err != nil {
		return fmt.Errorf("sediment %s: %w", args[0], err)
	}
	return nil
}

// waitFor polls check until it succeeds. If time runs out, it returns the last error.
func waitFor(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait until %s: %w", what, err)
		case <-time.After(pollInterval):
		}
	}
}
