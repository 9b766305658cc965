package doctor

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/sediment-kafka/sediment/internal/segment"
)

// traffic is what a topic's segments on this machine show.
type traffic struct {
	hasRecords bool
	// rate is the bytes a second that the busiest partition receives, or 0 if that is unknown.
	rate float64
}

func (c *checker) measureTraffic() {
	if c.traffic != nil {
		return
	}
	c.traffic = map[string]traffic{}
	for _, r := range c.partitions {
		if _, offloaded := c.offloaded[r.Topic]; !offloaded {
			continue
		}
		if logs := nonEmptyLogs(r.Path); len(logs) > 0 {
			c.traffic[r.Topic] = traffic{true, max(c.traffic[r.Topic].rate, writeRate(r.Path, logs, c.Now()))}
		}
	}
}

// nonEmptyLogs returns a partition's .log files, oldest first.
func nonEmptyLogs(dir string) (logs []fs.FileInfo) {
	entries, _ := os.ReadDir(dir) // the check of the segments reports a failure
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".log" {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Size() > 0 { // Kafka may just have deleted it
			logs = append(logs, info)
		}
	}
	return logs
}

// writeRate takes the higher of two rates: since the first batch's timestamp, which a producer
// can set to anything, and since the oldest segment was last written, which takes a second segment.
func writeRate(dir string, logs []fs.FileInfo, now time.Time) float64 {
	var later int64
	for _, log := range logs[1:] {
		later += log.Size()
	}
	since := func(t time.Time, bytes int64) float64 { return float64(bytes) / max(now.Sub(t), time.Minute).Seconds() }
	rate := since(logs[0].ModTime(), later)
	if first := firstTimestamp(dir, logs[0]); first >= 0 && first <= now.Add(time.Minute).UnixMilli() {
		rate = max(rate, since(time.UnixMilli(first), logs[0].Size()+later))
	}
	return rate
}

// firstTimestamp returns that of a segment's first batch, or [segment.None].
func firstTimestamp(dir string, log fs.FileInfo) int64 {
	file, err := os.Open(filepath.Join(dir, log.Name()))
	if err != nil {
		return segment.None
	}
	defer file.Close()
	times, _, _ := segment.File{Data: file, Size: log.Size()}.TimesAt(0, math.MaxInt64) // a failure gives None
	return times.First
}
