package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func (c *checker) checkStateDir(context.Context) Finding {
	if dir := c.enclosingLogDir(c.StateDir); dir != "" {
		return failed(c.StateDir+" is inside the log directory "+dir+", and Kafka does not start with a stranger there",
			"set state_dir to a directory outside it")
	}
	err := canWrite(c.StateDir)
	if err == nil {
		err = canWriteFiles(c.StateDir)
	}
	if err != nil {
		return failed(fmt.Sprintf("as %s: %v", thisUser(), err),
			"give the directory and its files to the agent's user, or set state_dir to one that it may write")
	}
	return ok("%s can be written", c.StateDir)
}

// splitExisting splits a path into the part that exists, with its links followed, and the rest.
func splitExisting(path string) (found, rest string, _ error) {
	path, err := filepath.Abs(path)
	for err == nil {
		found, err = filepath.EvalSymlinks(path)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		path, rest, err = filepath.Dir(path), filepath.Join(filepath.Base(path), rest), nil
	}
	return found, rest, err
}

// canWrite says whether a directory could be created, if need be, and written. It creates nothing.
func canWrite(dir string) error {
	found, _, err := splitExisting(dir)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if info, err := os.Stat(found); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory", found)
	}
	if err := unix.Access(found, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("write in %s: %w", found, err)
	}
	return nil
}

// canWriteFiles finds a checkpoint that a run as another user has left.
func canWriteFiles(dir string) error {
	entries, _ := os.ReadDir(dir) // it need not exist yet
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if err := unix.Access(path, unix.R_OK|unix.W_OK); err != nil && strings.HasPrefix(entry.Name(), "checkpoint") {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	return nil
}

// enclosingLogDir returns the log directory that is, or contains, path.
func (c *checker) enclosingLogDir(path string) string {
	found, rest, err := splitExisting(path)
	if err != nil {
		return ""
	}
	for _, dir := range c.dirs {
		root, _, _ := splitExisting(dir.Path) // it has been read
		if inside, err := filepath.Rel(root, filepath.Join(found, rest)); err == nil && filepath.IsLocal(inside) {
			return dir.Path
		}
	}
	return ""
}
