package coverage

import (
	"math"
	"time"
)

// noLimit is a limit that is never reached.
const noLimit = time.Duration(math.MaxInt64)

func seconds(s float64) time.Duration {
	if s >= noLimit.Seconds()/2 {
		return noLimit
	}
	return time.Duration(s * float64(time.Second))
}

// ownRetention is how long the topic keeps a record now, where an agent can read it.
func (e evaluation) ownRetention() time.Duration { return e.limitOf(e.configs.Ms) }

func (e evaluation) limitOf(ms int64) time.Duration {
	if !e.configs.Deletes || ms < 0 {
		return noLimit
	}
	return seconds(float64(ms) / 1000)
}

// shortensRetention reports whether the retention in question is less than the topic's own.
// A topic that is offloaded keeps its own. A cut also deletes from Kafka's own tiered storage.
func (e evaluation) shortensRetention() bool {
	kept := max(e.ownRetention(), e.limitOf(e.configs.TieredMs))
	return e.Cut > 0 && !e.isOffloaded() && e.configs.Deletes && e.Cut < kept
}

func (e evaluation) retention() time.Duration {
	if e.shortensRetention() {
		return min(e.Cut, e.ownRetention())
	}
	return e.ownRetention()
}

// age is that of the oldest waiting record, and 0 if none waits.
func (e evaluation) age() (_ time.Duration, known bool) {
	if e.unarchived().Len() == 0 {
		return 0, true
	}
	return max(e.now.Sub(e.oldest), 0), !e.oldest.IsZero()
}

// bySize estimates how long retention.bytes lasts, and how much of that time
// the waiting records have used. Brokers tell sizes only to those who may
// describe the cluster, so the archive's newest entries supply the size of an
// offset. The rate is the faster of theirs and that of the waiting records.
func (e evaluation) bySize() (lasts, used time.Duration, known bool) {
	a, lag := e.archived, float64(e.unarchived().Len())
	if !e.configs.Deletes || e.configs.Bytes < 0 {
		return noLimit, 0, true
	}
	if a == nil || a.sampleOffsets == 0 || a.sampleSince.IsZero() {
		return noLimit, 0, lag == 0
	}
	age, known := e.age()
	rate := max( // in offsets a second
		(float64(a.sampleOffsets)+lag)/max(e.now.Sub(a.sampleSince).Seconds(), 1),
		lag/max(age.Seconds(), 1),
	)
	fits := float64(e.configs.Bytes) * float64(a.sampleOffsets) / float64(a.sampleBytes)
	return seconds(fits / rate), seconds(lag / rate), known
}

// margin is nil if it is unknown, or if Kafka will delete nothing.
func (e evaluation) margin() *time.Duration {
	if e.archived != nil && e.archived.End < e.position.LogStart {
		return new(time.Duration(0))
	}
	age, dated := e.age()
	lasts, used, sized := e.bySize()
	kept, waited := e.byTombstones()
	if e.configs.Err != nil || !dated || !sized || min(e.retention(), lasts, kept) == noLimit {
		return nil
	}
	return new(max(min(e.retention()-age, lasts-used, kept-waited), 0))
}
