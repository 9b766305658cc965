//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// harness is what the rows share.
type harness struct {
	options
	// binaries are the program to measure, and then the baseline if there is one.
	binaries []string
	// binary is the one that is being measured.
	binary           string
	self, tools, dir string
	// env is all the environment that a measured program gets, so that no
	// setting of the user's tunes it or names a real store.
	env      []string
	identity testenv.Identity
	// minio speaks TLS.
	minio    *server
	names    int
	cleanups []func()
}

func newHarness(ctx context.Context, o options) (_ *harness, err error) {
	r := &harness{options: o}
	err = r.findPrograms()
	if err != nil {
		return nil, err
	}
	r.dir, err = os.MkdirTemp("", "sediment-bench-")
	if err != nil {
		return nil, err
	}
	r.onCleanup(func() { _ = os.RemoveAll(r.dir) })
	err = r.prepare(ctx)
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *harness) findPrograms() (err error) {
	for _, path := range []string{r.program, r.baseline} {
		if path == "" {
			continue
		}
		binary, err := exec.LookPath(path)
		if err == nil {
			binary, err = filepath.Abs(binary)
		}
		if err != nil {
			return fmt.Errorf(`%w; "make build" builds it`, err)
		}
		r.binaries = append(r.binaries, binary)
	}
	if len(r.binaries) == 0 {
		return errors.New("-sediment names no program")
	}
	r.binary = r.binaries[0]
	r.tools, err = filepath.Abs(".tools")
	if err != nil {
		return err
	}
	r.self, err = os.Executable()
	return err
}

func (r *harness) prepare(ctx context.Context) (err error) {
	r.identity, err = (testenv.Identity{}).IssueInto(r.dir, "bench")
	if err != nil {
		return err
	}
	// All the programs are in Go, which takes its roots from these two.
	trust := map[string]string{"SSL_CERT_FILE": r.identity.CertPath, "SSL_CERT_DIR": filepath.Join(r.dir, "none")}
	r.env = append(testenv.UseStoreEnv(), "AWS_REGION="+region, "HOME="+r.dir, "PATH="+os.Getenv("PATH"))
	for key, value := range trust {
		r.env = append(r.env, key+"="+value)
		if err := os.Setenv(key, value); err != nil {
			return err
		}
	}
	r.minio, err = r.startMinIO(ctx, testenv.MinIOOptions{TLS: &r.identity})
	return err
}

func (r *harness) tool(name string) string { return filepath.Join(r.tools, name, "bin", name) }

// newName returns a name that no directory, prefix or topic of this run has.
func (r *harness) newName(kind string) string {
	r.names++
	return kind + strconv.Itoa(r.names)
}

// newDir makes a directory that lasts as long as the row.
func (r *harness) newDir(kind string) (string, error) {
	dir := filepath.Join(r.dir, r.newName(kind))
	r.onCleanup(func() { _ = os.RemoveAll(dir) })
	return dir, os.Mkdir(dir, 0o700)
}

// onCleanup calls undo when the row ends, or outside a row when the run does.
func (r *harness) onCleanup(undo func()) { r.cleanups = append(r.cleanups, undo) }

// cleanUpTo undoes all but the first n steps. A deferred call makes a function a scope.
func (r *harness) cleanUpTo(n int) {
	for _, undo := range slices.Backward(r.cleanups[n:]) {
		undo()
	}
	r.cleanups = r.cleanups[:n]
}

func (r *harness) close() { r.cleanUpTo(0) }

func (r *harness) trace(format string, args ...any) {
	if r.verbose {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
