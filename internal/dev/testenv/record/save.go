package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// save replaces target with a stopped broker's log directory, less Kafka's own topics.
func save(logDir, target string) error {
	entries, err := os.ReadDir(logDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(logDir, entry.Name())
		switch {
		case isInternal(entry.Name()), entry.Name() == "bootstrap.checkpoint":
			err = os.RemoveAll(path)
		case strings.HasSuffix(entry.Name(), "-offset-checkpoint"):
			err = dropInternalLines(path)
		}
		if err != nil {
			return err
		}
	}
	if err := os.RemoveAll(target); err != nil {
		return err
	}
	return os.CopyFS(target, os.DirFS(logDir))
}

func isInternal(text string) bool { return strings.HasPrefix(text, "__") }

// dropInternalLines rewrites a checkpoint: a version, a count, then a line for each partition.
func dropInternalLines(path string) error {
	text, err := os.ReadFile(path)
	if err != nil || len(text) == 0 {
		return err
	}
	lines := slices.Collect(strings.Lines(string(text)))
	kept := slices.DeleteFunc(lines[2:], isInternal)
	return os.WriteFile(path, fmt.Appendf(nil, "%s%d\n%s", lines[0], len(kept), strings.Join(kept, "")), 0o644)
}
