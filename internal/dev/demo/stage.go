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
	// patience bounds each wait, which takes seconds unless something is wrong.
	patience     = 2 * time.Minute
	pollInterval = 200 * time.Millisecond
)

// stage is where the demo runs commands, and tells what it does.
type stage struct {
	out    io.Writer
	binary string
	dir    string
	steps  int
}

func (s *stage) step(title string) {
	s.steps++
	fmt.Fprintf(s.out, "\n%d. %s\n", s.steps, title)
}

// say prints text under the current step.
func (s *stage) say(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		fmt.Fprintln(s.out, "   "+strings.TrimRight(line, " \n"))
	}
}

func (s *stage) path(elements ...string) string {
	return filepath.Join(append([]string{s.dir}, elements...)...)
}

// command leaves out the user's settings, which might name a real store.
func (s *stage) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.binary, args...)
	cmd.Dir = s.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SEDIMENT_") })
	return cmd
}

// show prints a command, runs it, and prints what it said.
func (s *stage) show(ctx context.Context, args ...string) error {
	s.say("$ sediment %s", strings.Join(args, " "))
	output, err := s.command(ctx, args...).CombinedOutput()
	if s.say("%s", output); err != nil {
		return fmt.Errorf("sediment %s: %w", args[0], err)
	}
	return nil
}

// waitFor polls check until it succeeds. If time runs out, it returns the last error.
func waitFor(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
