//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// describe names the hardware and the versions.
func (r *harness) describe(ctx context.Context) string {
	output := func(program string, args ...string) string {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env = r.env
		text, _ := cmd.CombinedOutput() // A row that needs the program says what is wrong.
		return string(text)
	}
	memory, _ := strconv.ParseFloat(find(`MemTotal:\s*(\d+)`, contents("/proc/meminfo")), 64)
	return fmt.Sprintf("%d cores of %s, %.0f GiB of memory, Linux %s, %s; load average %s at the start. "+
		"Sediment %s, %s, s5cmd %s, rclone %s, MinIO %s, Kafka %s, Java %s. Repeats: %d.",
		runtime.NumCPU(), find(`model name\s*: (.*)`, contents("/proc/cpuinfo")), memory/mib,
		find(`^([\d.]+)`, contents("/proc/sys/kernel/osrelease")), fileSystem(r.dir), find(`^(\S+)`, contents("/proc/loadavg")),
		find(`version (\S+)`, output(r.binary, "--version")), runtime.Version(),
		r.packageVersion("s5cmd"), r.packageVersion("rclone"),
		find(`(\d{4}-\d\d-\d\d)`, output(r.tool("minio"), "--version")), r.kafkaVersion(),
		find(`version "(.*?)"`, output("java", "-version")), r.repeats)
}

// contents returns a file's text, or none.
func contents(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// find returns what the pattern's group matches.
func find(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return "unknown"
}

func fileSystem(dir string) string {
	var stat unix.Statfs_t
	_ = unix.Statfs(dir, &stat) // It is then unknown.
	names := map[uint32]string{
		unix.EXT4_SUPER_MAGIC: "ext4", unix.XFS_SUPER_MAGIC: "XFS", unix.BTRFS_SUPER_MAGIC: "Btrfs",
		unix.TMPFS_MAGIC: "tmpfs", unix.OVERLAYFS_SUPER_MAGIC: "overlayfs",
	}
	if name, ok := names[uint32(stat.Type)]; ok {
		return name
	}
	return "an unknown file system"
}

// kafkaVersion returns KAFKA_VERSION, or else the newest that was fetched.
func (r *harness) kafkaVersion() string {
	dirs, _ := filepath.Glob(filepath.Join(r.tools, "kafka-"+cmp.Or(os.Getenv("KAFKA_VERSION"), "[0-9]*")))
	return find(`kafka-([\d.]+)$`, strings.Join(dirs, "\n"))
}

// packageVersion asks the installer's records, since s5cmd is built without its own.
func (r *harness) packageVersion(tool string) string {
	records, _ := filepath.Glob(filepath.Join(r.tools, tool, "conda-meta", tool+"-*"))
	return find(`conda-meta/\w+-([\d.]+)`, strings.Join(records, "\n"))
}
