package testenv

import (
	"os"
	"os/exec"
	"time"
)

// Child is a process that does not outlive this program.
type Child struct{ process *process }

// StartChild runs cmd and appends its output to the file at logPath.
func StartChild(cmd *exec.Cmd, logPath string) (*Child, error) {
	p, err := startProcess(cmd, logPath)
	if err != nil {
		return nil, err
	}
	return &Child{p}, nil
}

// Ended returns how the child ended, or nil while it runs.
func (c *Child) Ended() *os.ProcessState {
	select {
	case <-c.process.exited:
		return c.process.cmd.ProcessState
	default:
		return nil
	}
}

// Signal sends a signal, and does not wait.
func (c *Child) Signal(s os.Signal) error { return c.process.cmd.Process.Signal(s) }

// Stop asks the child to end, and kills it if it has not after grace.
func (c *Child) Stop(grace time.Duration) { c.process.stop(grace) }

// Kill ends the child at once and waits for it.
func (c *Child) Kill() { c.process.kill() }
