package doctor

import (
	"context"
	"fmt"
	"maps"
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
	found := c.judgeOffloaded(c.judgeBackstop)
	if found.Result != OK {
		return found
	}
	detail := "each offloaded topic's own retention outlasts an outage of about a day, or more"
	var empty []string
	for topic, own := range c.offloaded {
		if own.Bytes >= 0 && !c.traffic[topic].hasRecords {
			empty = append(empty, topic)
		}
	}
	if len(empty) > 0 {
		detail += ", but with no records here, the traffic that fills retention.bytes is unknown for " + formatNames(empty)
	}
	return ok("%s", detail)
}

// judgeOffloaded returns the warning about the first topic that has one, and names the others.
func (c *checker) judgeOffloaded(judge func(topic string, t traffic) Finding) Finding {
	c.measureTraffic()
	first := Finding{Result: OK}
	var others []string
	for _, topic := range slices.Sorted(maps.Keys(c.offloaded)) {
		switch found := judge(topic, c.traffic[topic]); {
		case found.Result == OK:
		case first.Result == OK:
			first = found
		default:
			others = append(others, topic)
		}
	}
	if len(others) == 0 {
		return first
	}
	return warning(first.Detail+". Also check "+formatNames(others), first.Fix+", and likewise for the others")
}

func (c *checker) judgeBackstop(topic string, t traffic) Finding {
	const consequence = "; past that, Kafka deletes records whether or not they are archived"
	own, local := c.offloaded[topic], c.Offload(topic)
	// These are floats, since a limit can be the largest integer.
	wantSeconds := max(leastBackstop.Seconds(), 2*local.Age.Seconds(), 2*c.MaxUploadInterval(topic).Seconds())
	wantBytes := max(2*float64(local.Bytes), t.rate*wantSeconds)
	switch seconds, bytes := float64(own.Ms)/1000, float64(own.Bytes); {
	case own.Ms >= 0 && seconds < wantSeconds:
		return warning(fmt.Sprintf("%s has a retention.ms of only %s%s", topic, status.Seconds(seconds), consequence),
			fmt.Sprintf("raise retention.ms of %s to at least %.0f (%s)", topic, wantSeconds*1000, status.Seconds(wantSeconds)))
	case own.Bytes >= 0 && bytes < wantBytes:
		size := humanize.IBytes(uint64(own.Bytes))
		if t.rate > 0 {
			size += ", or about " + status.Seconds(bytes/t.rate) + " of its traffic"
		}
		return warning(fmt.Sprintf("%s has a retention.bytes of only %s%s", topic, size, consequence),
			fmt.Sprintf("raise retention.bytes of %s to at least %.0f (%s), or to -1",
				topic, wantBytes, humanize.IBytes(uint64(wantBytes))))
	case own.Bytes >= 0 && t.hasRecords && t.rate == 0:
		return warning(fmt.Sprintf("the traffic of %s is unknown, and so is how long its retention.bytes of %s lasts%s",
			topic, humanize.IBytes(uint64(own.Bytes)), consequence),
			fmt.Sprintf("check that retention.bytes of %s holds %s of a partition's traffic, or set it to -1",
				topic, status.Seconds(wantSeconds)))
	}
	return Finding{Result: OK}
}

// checkSegmentRoll finds topics whose records stay in the active segment, which is never offloaded.
func (c *checker) checkSegmentRoll(context.Context) Finding {
	switch {
	case !c.hasLocalRetention():
		return ok(noLocalRetention)
	case c.offloaded == nil:
		return skipped("the topics to offload")
	}
	if found := c.judgeOffloaded(c.judgeSegmentRoll); found.Result != OK {
		return found
	}
	return ok("no offloaded topic is seen to keep a segment active for over twice its local_retention")
}

func (c *checker) judgeSegmentRoll(topic string, t traffic) Finding {
	own, age := c.offloaded[topic], c.Offload(topic).Age
	if age == 0 || t.rate == 0 {
		return Finding{Result: OK}
	}
	byTime, bySize := float64(own.SegmentMs)/1000, float64(own.SegmentBytes)/t.rate
	if min(byTime, bySize) <= 2*age.Seconds() {
		return Finding{Result: OK}
	}
	return warning(fmt.Sprintf("%s has a local_retention of %s, but rolls a segment only about every %s, "+
		"and the active segment is never offloaded", topic, status.Seconds(age.Seconds()), status.Seconds(min(byTime, bySize))),
		fmt.Sprintf("lower segment.ms of %s to %d or less", topic, age.Milliseconds()))
}
