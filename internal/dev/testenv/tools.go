package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Fetched returns the path of a program of a tool in .tools, or skips the test.
func Fetched(tb testing.TB, tool, program string) string {
	tb.Helper()
	return filepath.Join(toolDir(tb, tool), "bin", program)
}

// Installed returns the path of a program in PATH, or skips the test.
func Installed(tb testing.TB, program string) string {
	tb.Helper()
	return need(tb, program, exec.LookPath)
}

// Needs skips the test unless a file of some package is there.
func Needs(tb testing.TB, path string) {
	tb.Helper()
	need(tb, path, func(path string) (string, error) {
		_, err := os.Stat(path)
		return path, err
	})
}

// NeedsRoot skips the test unless it runs as root.
func NeedsRoot(tb testing.TB) {
	tb.Helper()
	need(tb, "root", func(string) (string, error) {
		if os.Geteuid() != 0 {
			return "", errors.New("only root can run a process as another user")
		}
		return "", nil
	})
}

// toolDir returns the directory of a fetched tool, or skips the test.
func toolDir(tb testing.TB, name string) string {
	tb.Helper()
	return need(tb, name, findTool)
}

// need finds a tool. Without it the test is skipped, except in CI, where a skip
// would hide that nothing was tested.
func need(tb testing.TB, name string, find func(string) (string, error)) string {
	tb.Helper()
	if testing.Short() {
		tb.Skipf("needs %s, which -short leaves out", name)
	}
	path, err := find(name)
	if err == nil {
		return path
	}
	if os.Getenv("CI") == "true" {
		tb.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "WARNING: skipping %s: %v\n", tb.Name(), err)
	tb.Skip(err)
	return ""
}

// findTool returns .tools/<name> of the repository that holds the working
// directory.
func findTool(name string) (string, error) {
	root, err := repositoryRoot()
	if err != nil {
		return "", fmt.Errorf("find %s: %w", name, err)
	}
	dir := filepath.Join(root, ".tools", name)
	if _, err := os.Stat(filepath.Join(dir, ".complete")); err != nil {
		return "", fmt.Errorf("%s is not in .tools; internal/dev/testenv/tools/fetch gets it: %w", name, err)
	}
	return dir, nil
}

func repositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("get the working directory: %w", err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is outside the repository")
		}
		dir = parent
	}
}
