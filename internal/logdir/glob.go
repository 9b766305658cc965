package logdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

// Search is what a search for log directories could not read, by path.
type Search struct {
	// Failed may hide log directories.
	Failed map[string]error
	// Forbidden may not be read. Their pattern has matched elsewhere, so they are likely to be other programs'.
	Forbidden map[string]error
}

// Find calls found for each path that is given by name or matches a pattern, as
// soon as it has it. Calls do not overlap. Each directory on the way is read apart
// from the others, so one that hangs hides only what lies under it.
func Find(guard *iotimeout.Guard, patterns []string, found func(path string)) Search {
	var mu sync.Mutex
	var walking sync.WaitGroup
	globs := make([]glob, len(patterns))
	for i, pattern := range patterns {
		globs[i] = glob{guard: guard, mu: &mu, walking: &walking, found: found, failed: map[string]error{}}
		walking.Go(func() { globs[i].expand(filepath.Clean(pattern)) })
	}
	walking.Wait()

	search := Search{map[string]error{}, map[string]error{}}
	for i, g := range globs {
		for path, err := range g.failed {
			list := search.Failed
			if g.matched && errors.Is(err, fs.ErrPermission) {
				list = search.Forbidden
			}
			list[path] = fmt.Errorf("log directory pattern %s: %w", patterns[i], err)
		}
	}
	return search
}

// IsPattern reports whether a path has wildcards.
func IsPattern(path string) bool { return strings.ContainsAny(path, "*?[") }

// glob is [filepath.Glob], which would pass over errors and wait for a disk that hangs.
type glob struct {
	guard   *iotimeout.Guard
	walking *sync.WaitGroup

	mu      *sync.Mutex
	found   func(path string)
	matched bool
	failed  map[string]error
}

func (g *glob) expand(pattern string) {
	if !IsPattern(pattern) {
		g.note(pattern, nil)
		return
	}
	// A directory's own name can look like a pattern.
	if err := g.lstat(pattern); err == nil || errors.Is(err, iotimeout.ErrTimeout) {
		g.note(pattern, err)
		return
	}
	if _, err := filepath.Match(pattern, ""); err != nil {
		g.note(pattern, err)
		return
	}
	root := "."
	if filepath.IsAbs(pattern) {
		root = "/"
	}
	g.walk(root, strings.Split(pattern, "/"))
}

// walk matches the rest of a pattern under path.
func (g *glob) walk(path string, rest []string) {
	for len(rest) > 0 && !strings.ContainsAny(rest[0], `*?[\`) {
		path, rest = filepath.Join(path, rest[0]), rest[1:]
	}
	if len(rest) == 0 {
		g.note(path, g.lstat(path))
		return
	}
	entries, err := iotimeout.Call(g.guard, path, func() ([]fs.DirEntry, error) { return os.ReadDir(path) })
	if err != nil {
		g.note(path, err)
	}
	for _, entry := range entries {
		if matches, _ := filepath.Match(rest[0], entry.Name()); matches {
			g.walking.Go(func() { g.walk(filepath.Join(path, entry.Name()), rest[1:]) })
		}
	}
}

func (g *glob) lstat(path string) error {
	_, err := iotimeout.Call(g.guard, path, func() (fs.FileInfo, error) { return os.Lstat(path) })
	return err
}

// note takes in a match, or why a path cannot be read.
func (g *glob) note(path string, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case err == nil:
		g.matched = true
		g.found(path)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR):
		g.failed[path] = err
	}
}
