//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// rig is what the rows share.
type rig struct {
	options
	self, tools, dir string
	// env is all the environment that a measured program gets, so that no
	// setting of the user's tunes it or names a real store.
	env      []string
	identity testenv.Identity
	// minio speaks TLS.
	minio *server
	names int
	undo  []func()
}

func newRig(ctx context.Context, o options) (_ *rig, err error) {
	r := &rig{options: o}
	if err = r.findPrograms(); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "sediment-bench-"); err != nil {
		return nil, err
	}
	r.later(func() { _ = os.RemoveAll(r.dir) })
	if err = r.prepare(ctx); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rig) findPrograms() (err error) {
	if r.binary, err = filepath.Abs(r.binary); err != nil {
		return err
	}
	if _, err = os.Stat(r.binary); err != nil {
		return fmt.Errorf(`%w; "make bench" builds it`, err)
	}
	if r.tools, err = filepath.Abs(".tools"); err != nil {
		return err
	}
	r.self, err = os.Executable()
	return err
}

func (r *rig) prepare(ctx context.Context) (err error) {
	if r.identity, err = (testenv.Identity{}).IssueInto(r.dir, "bench"); err != nil {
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

func (r *rig) tool(name string) string { return filepath.Join(r.tools, name, "bin", name) }

// newName returns a name that no directory, prefix or topic of this run has.
func (r *rig) newName(kind string) string {
	r.names++
	return kind + strconv.Itoa(r.names)
}

// newDir makes a directory that lasts as long as the row.
func (r *rig) newDir(kind string) (string, error) {
	dir := filepath.Join(r.dir, r.newName(kind))
	r.later(func() { _ = os.RemoveAll(dir) })
	return dir, os.Mkdir(dir, 0o700)
}

// later calls undo when the row ends, or outside a row when the run does.
func (r *rig) later(undo func()) { r.undo = append(r.undo, undo) }

// undoTo undoes all but the first n steps. A deferred call makes a function a scope.
func (r *rig) undoTo(n int) {
	for _, undo := range slices.Backward(r.undo[n:]) {
		undo()
	}
	r.undo = r.undo[:n]
}

func (r *rig) close() { r.undoTo(0) }

func (r *rig) trace(format string, args ...any) {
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
