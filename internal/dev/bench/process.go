//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	memoryPoll   = 20 * time.Millisecond
	logTailBytes = 2 << 10
)

// cost is what a program took to move some bytes.
type cost struct {
	wall, cpu time.Duration
	// peak is the most memory that was resident.
	peak, bytes int64
	// stored is the size of all that an upload has left in the store.
	stored int64
}

func (c cost) cpuPerGiB() float64 { return c.cpu.Seconds() * gib / float64(c.bytes) }
func (c cost) speed() float64     { return float64(c.bytes) / mib / c.wall.Seconds() }

// process is a running program. Its cost and err are set once it has ended.
type process struct {
	cmd     *exec.Cmd
	logPath string
	// running ends when the program has, with the reason as its cause.
	running context.Context
	ended   chan struct{}
	cost    cost
	err     error
}

// start runs a command line in dir. The program does not outlive the row.
func (r *harness) start(ctx context.Context, dir string, stdout io.Writer, args ...string) (*process, error) {
	p := &process{logPath: filepath.Join(r.dir, r.newName("log")), ended: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd = exec.CommandContext(ctx, args[0], args[1:]...)
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = dir, r.env, stdout, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	began := time.Now()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	running, end := context.WithCancelCause(ctx)
	p.running = running
	go func() {
		defer close(p.ended)
		if err := p.cmd.Wait(); err != nil {
			p.err = fmt.Errorf("%s: %w\n%s", p, err, p.logTail())
		}
		user, system := p.cmd.ProcessState.UserTime(), p.cmd.ProcessState.SystemTime()
		p.cost.wall, p.cost.cpu = time.Since(began), user+system
		r.trace("%.150s\n\t%.2f s, user %.2f s, system %.2f s", p, p.cost.wall.Seconds(), user.Seconds(), system.Seconds())
		end(fmt.Errorf("%s ended with %s\n%s", p, p.cmd.ProcessState, p.logTail()))
	}()
	r.onCleanup(func() {
		_ = p.cmd.Process.Kill() // Fails only if it has ended.
		<-p.ended
	})
	return p, nil
}

// run runs a command line to its end.
func (r *harness) run(ctx context.Context, dir string, stdout io.Writer, args ...string) (cost, error) {
	p, err := r.start(ctx, dir, stdout, args...)
	if err != nil {
		return cost{}, err
	}
	// The peak in rusage would count this program's too, as the child's until its exec.
	for peak := int64(0); ; {
		select {
		case <-p.ended:
			p.cost.peak = peak
			return p.cost, p.err
		case <-time.After(memoryPoll):
			peak = max(peak, p.peakSoFar())
		}
	}
}

func (p *process) String() string {
	return filepath.Base(p.cmd.Path) + " " + strings.Join(p.cmd.Args[1:], " ")
}

// peakSoFar returns the kernel's high-water mark of resident bytes; 0 after the end.
func (p *process) peakSoFar() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, rest, _ := bytes.Cut(status, []byte("VmHWM:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	return kib << 10
}

// cpuSoFar reads the clock that clock_getcpuclockid(3) would name.
func (p *process) cpuSoFar() (time.Duration, error) {
	var spent unix.Timespec
	err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|2), &spent)
	return time.Duration(spent.Nano()), err
}

func (p *process) logTail() string {
	log := contents(p.logPath)
	return log[max(0, len(log)-logTailBytes):]
}
