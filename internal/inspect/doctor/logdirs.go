package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/watcher"
)

const readFix = "run the agent as the broker's user or in its group, " +
	"with read and search permission on everything in the log directory"

// replica is a partition's directory on a broker.
type replica struct {
	watcher.Partition
	node int32
}

func (c *checker) checkLogDirs(context.Context) Finding {
	var failure, warned Finding
	for _, pattern := range c.LogDirs {
		if _, err := os.Stat(pattern); err == nil || !strings.ContainsAny(pattern, "*?[") {
			failure = cmp.Or(failure, c.openDir(pattern))
			continue
		}
		paths, err := filepath.Glob(pattern)
		if err != nil {
			failure = cmp.Or(failure, failed(fmt.Sprintf("%s: %v", pattern, err), "correct the pattern in log_dir"))
		}
		for _, path := range paths {
			// A pattern may well match what is not this cluster's.
			if found := c.openDir(path); found.Fix == readFix || found.Result != "" && warned.Result == "" {
				warned = warning(found.Detail, found.Fix)
			}
		}
	}
	var paths []string
	for _, dir := range c.dirs {
		paths = append(paths, dir.Path)
	}
	if len(paths) == 0 {
		warned = cmp.Or(warned, warning("nothing matches "+formatNames(c.LogDirs),
			"if a broker runs here, correct log_dir, and let this user search the directories above it"))
	}
	return cmp.Or(failure, warned, ok("%s in %s", plural(len(c.partitions), "partition"), formatNames(paths)))
}

// openDir adds a directory to those that later checks use, or returns why not.
func (c *checker) openDir(path string) Finding {
	dir, err := watcher.OpenDir(path)
	var partitions []watcher.Partition
	if err == nil {
		partitions, err = dir.Partitions()
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return failed(fmt.Sprintf("as %s: %v", thisUser(), err), readFix)
	case err != nil:
		return failed(err.Error(), "set log_dir to the broker's log.dirs, or broker_config to its server.properties; "+
			"in a container, mount the directory")
	case dir.NodeID == watcher.NoNode:
		return failed(path+" has no meta.properties that names its broker",
			"set log_dir to a running broker's own directory; a copy is for sediment backfill")
	case c.metadata != nil && dir.ClusterID != "" && dir.ClusterID != c.metadata.ClusterID:
		return failed(fmt.Sprintf("%s is of cluster id %s, and the brokers are of %s",
			path, dir.ClusterID, c.metadata.ClusterID),
			"set brokers and log_dir to the same cluster")
	case !slices.Contains(c.dirs, dir):
		c.dirs = append(c.dirs, dir)
		for _, p := range partitions {
			c.partitions = append(c.partitions, replica{p, dir.NodeID})
		}
	}
	return Finding{}
}

// archived returns the partitions whose topics the rules upload.
func (c *checker) archived() []replica {
	return slices.DeleteFunc(slices.Clone(c.partitions), func(r replica) bool { return !c.Upload(r.Topic) })
}

func (c *checker) checkSegments(context.Context) Finding {
	archived := c.archived()
	switch {
	case len(c.dirs) == 0:
		return skipped("a log directory")
	case len(archived) == 0 &&
		slices.ContainsFunc(c.partitions, func(r replica) bool { return !strings.HasPrefix(r.Topic, "__") }):
		return warning("the rules leave out every topic on this machine",
			"check match and upload under topics; the first rule that matches wins")
	}
	for _, r := range archived {
		// Kafka may delete any of them meanwhile.
		if err := openFirstAndLastSegment(r.Partition); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return failed(fmt.Sprintf("as %s: %v", thisUser(), err), readFix)
		}
	}
	if os.Geteuid() == 0 {
		return ok("readable by root; run doctor as the agent's user to try its permissions")
	}
	return ok("readable by %s", thisUser())
}

// openFirstAndLastSegment opens a partition's oldest and newest segment, which a change of umask would tell apart.
func openFirstAndLastSegment(p watcher.Partition) error {
	entries, err := os.ReadDir(p.Path)
	if err != nil {
		return err
	}
	logs := slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) != ".log" })
	if len(logs) > 2 {
		logs = []fs.DirEntry{logs[0], logs[len(logs)-1]}
	}
	for _, log := range logs {
		file, err := os.Open(filepath.Join(p.Path, log.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		_ = file.Close() // nothing was written
	}
	_, _, err = p.TopicID()
	return err
}
