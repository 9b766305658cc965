package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

// background runs a command such as "run" until stop. The context that it returns
// ends if the command does. Stop waits for that, and fails unless the exit was clean.
func (d *demo) background(ctx context.Context, args ...string) (running context.Context, stop func() error, _ error) {
	d.printf("$ sediment %s &", strings.Join(args, " "))
	log, err := os.Create(d.path(args[0] + ".log"))
	if err != nil {
		return nil, nil, err
	}
	defer log.Close()
	running, cancel := context.WithCancel(ctx)
	cmd := d.command(running, args...)
	cmd.Stderr, cmd.WaitDelay = log, 30*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, nil, fmt.Errorf("start sediment %s: %w", args[0], err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		defer cancel()
		_ = cmd.Wait() // the outcome is in ProcessState
	}()
	return running, func() error {
		cancel()
		<-exited
		if !cmd.ProcessState.Success() {
			return fmt.Errorf("sediment %s ended with %s:\n%s", args[0], cmd.ProcessState, d.logOf(args[0]))
		}
		return nil
	}, nil
}

// logOf returns what a command in the background has logged so far.
func (d *demo) logOf(command string) string {
	text, _ := os.ReadFile(d.path(command + ".log")) // background has created it
	return string(text)
}
