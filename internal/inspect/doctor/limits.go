package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"syscall"

	"github.com/sediment-kafka/sediment/watcher"
)

// minFreePercent is where the agent stops holding segments that Kafka has deleted.
const minFreePercent = 10

func (c *checker) checkDiskSpace(context.Context) Finding {
	if len(c.dirs) == 0 {
		return skipped("a log directory")
	}
	least := uint64(100)
	for _, dir := range c.dirs {
		var disk syscall.Statfs_t
		if err := syscall.Statfs(dir.Path, &disk); err != nil {
			return warning(fmt.Sprintf("measure %s: %v", dir.Path, err), "check the disk")
		}
		free := 100 * disk.Bavail / max(disk.Blocks-disk.Bfree+disk.Bavail, 1)
		least = min(least, free)
		if free < minFreePercent {
			return warning(fmt.Sprintf("%s has %d%% free, "+
				"so the agent will not hold segments through an outage of the store", dir.Path, free),
				fmt.Sprintf("keep more than %d%% of that disk free", minFreePercent))
		}
	}
	return ok("%d%% free on the fullest disk", least)
}

// checkInotify only warns: without events, the agent finds segments at its next rescan.
func (c *checker) checkInotify(context.Context) Finding {
	text, err := fs.ReadFile(c.Sysctl, "fs/inotify/max_user_watches")
	if err != nil {
		return skipped("Linux's /proc/sys")
	}
	watches := len(c.dirs) + len(c.partitions)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	// The limit is shared by all of a user's processes, and partitions come.
	if err == nil && limit < 2*watches {
		return warning(fmt.Sprintf("the agent needs %d watches, and its user may have %d in all", watches, limit),
			fmt.Sprintf("sysctl -w fs.inotify.max_user_watches=%d, on the host, and keep it in /etc/sysctl.d",
				max(4*watches, 65536)))
	}
	notifier := watcher.NewNotifier()
	defer notifier.Close()
	if len(c.dirs) > 0 {
		notifier.Watch(c.dirs[0].Path)
	}
	if _, err := notifier.Changes(); err != nil {
		return warning(err.Error(),
			"raise fs.inotify.max_user_instances and fs.inotify.max_user_watches with sysctl, on the host")
	}
	return ok("%d of %d watches", watches, limit)
}

// filesPerPartition lets each partition hold two segments, in the three eighths of
// the limit that the agent fills without need. spareFiles are for connections.
const filesPerPartition, spareFiles = 6, 256

func (c *checker) checkOpenFiles(context.Context) Finding {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return skipped("getrlimit: " + err.Error())
	}
	if want := uint64(filesPerPartition*len(c.archived()) + spareFiles); limit.Cur < want {
		return warning(fmt.Sprintf("the limit is %d, and %d are needed to hold segments that Kafka deletes", limit.Cur, want),
			fmt.Sprintf("set LimitNOFILE=%d in the systemd unit, or ulimit -n", max(4*want, 65536)))
	}
	return ok("the limit is %d", limit.Cur)
}
