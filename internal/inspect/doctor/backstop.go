package doctor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sediment-kafka/sediment/internal/status"
)

// leastBackstop lets an outage that begins in the evening wait for the next working day.
const leastBackstop = 24 * time.Hour

// checkBackstop judges each offloaded topic's own retention. Kafka applies that whether
// or not the records are archived, so it is the longest outage that loses nothing.
func (c *checker) checkBackstop(context.Context) Finding {
	switch {
	case !c.hasLocalRetention():
		return ok(noLocalRetention)
	case c.offloaded == nil:
		return skipped("the topics to offload")
	}
	rates := c.writeRates()
	var short []string
	var first Finding
	for _, topic := range slices.Sorted(maps.Keys(c.offloaded)) {
		found := c.judgeBackstop(topic, rates[topic])
		if found.Result == OK {
			continue
		}
		if short = append(short, topic); len(short) == 1 {
			first = found
		}
	}
	switch len(short) {
	case 0:
		return ok("each offloaded topic's own retention outlasts an outage of about a day, or more")
	case 1:
		return first
	}
	return warning(first.Detail+". Also too short: "+formatNames(short[1:]), first.Fix+", and likewise for the others")
}

// judgeBackstop takes the bytes a second that the topic's busiest partition receives, or 0.
func (c *checker) judgeBackstop(topic string, rate float64) Finding {
	const consequence = "; past that, Kafka deletes records whether or not they are archived"
	own, local := c.offloaded[topic], c.Offload(topic)
	// These are floats, since a limit can be the largest integer.
	wantSeconds := max(leastBackstop.Seconds(), 2*local.Age.Seconds(), 2*c.MaxUploadInterval(topic).Seconds())
	wantBytes := max(2*float64(local.Bytes), rate*wantSeconds)
	switch seconds, bytes := float64(own.Ms)/1000, float64(own.Bytes); {
	case own.Ms >= 0 && seconds < wantSeconds:
		return warning(fmt.Sprintf("%s has a retention.ms of only %s%s", topic, status.Seconds(seconds), consequence),
			fmt.Sprintf("raise retention.ms of %s to at least %.0f (%s)", topic, wantSeconds*1000, status.Seconds(wantSeconds)))
	case own.Bytes >= 0 && bytes < wantBytes:
		size := humanize.IBytes(uint64(own.Bytes))
		if rate > 0 {
			size += ", or about " + status.Seconds(bytes/rate) + " of its traffic"
		}
		return warning(fmt.Sprintf("%s has a retention.bytes of only %s%s", topic, size, consequence),
			fmt.Sprintf("raise retention.bytes of %s to at least %.0f (%s), or to -1",
				topic, wantBytes, humanize.IBytes(uint64(wantBytes))))
	}
	return Finding{Result: OK}
}

// writeRates measures the busiest partition of each offloaded topic that has a retention.bytes.
func (c *checker) writeRates() map[string]float64 {
	rates := map[string]float64{}
	for _, r := range c.partitions {
		if own, offloaded := c.offloaded[r.Topic]; offloaded && own.Bytes >= 0 {
			rates[r.Topic] = max(rates[r.Topic], writeRate(r.Path, c.Now()))
		}
	}
	return rates
}

// writeRate returns the bytes a second that a partition has received since its oldest
// segment was last written. It is 0 if there is no other segment.
func writeRate(dir string, now time.Time) float64 {
	entries, _ := os.ReadDir(dir) // the check of the segments reports a failure
	var since time.Time
	var bytes int64
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".log" {
			continue
		}
		switch info, err := entry.Info(); {
		case err != nil: // Kafka has just deleted it
		case since.IsZero():
			since = info.ModTime()
		default:
			bytes += info.Size()
		}
	}
	return float64(bytes) / max(now.Sub(since), time.Minute).Seconds()
}
