package coverage

import (
	"math"
	"time"
)

// endless is a limit that never bites.
const endless = time.Duration(math.MaxInt64)

func seconds(s float64) time.Duration {
	if s >= endless.Seconds()/2 {
		return endless
	}
	return time.Duration(s * float64(time.Second))
}

// ownRetention is how long the topic keeps a record now.
func (j judgment) ownRetention() time.Duration {
	if !j.keeping.Deletes || j.keeping.Ms < 0 {
		return endless
	}
	return seconds(float64(j.keeping.Ms) / 1000)
}

// cuts reports whether the retention in question is less than the topic's own.
func (j judgment) cuts() bool { return j.Cut > 0 && j.keeping.Deletes && j.Cut < j.ownRetention() }

func (j judgment) retention() time.Duration {
	if j.cuts() {
		return j.Cut
	}
	return j.ownRetention()
}

// age is that of the oldest waiting record, and 0 if none waits.
func (j judgment) age() (_ time.Duration, known bool) {
	if j.waiting().Len() == 0 {
		return 0, true
	}
	return max(j.now.Sub(j.oldest), 0), !j.oldest.IsZero()
}

// bySize estimates how long retention.bytes lasts, and how much of that time
// the waiting records have used. Brokers tell sizes only to those who may
// describe the cluster, so the archive's newest entries supply the size of an
// offset. The pace is the faster of theirs and that of the waiting records.
func (j judgment) bySize() (lasts, used time.Duration, known bool) {
	a, lag := j.archived, float64(j.waiting().Len())
	if !j.keeping.Deletes || j.keeping.Bytes < 0 {
		return endless, 0, true
	}
	if a == nil || a.sampleOffsets == 0 || a.sampleSince.IsZero() {
		return endless, 0, lag == 0
	}
	age, known := j.age()
	pace := max( // in offsets a second
		(float64(a.sampleOffsets)+lag)/max(j.now.Sub(a.sampleSince).Seconds(), 1),
		lag/max(age.Seconds(), 1),
	)
	fits := float64(j.keeping.Bytes) * float64(a.sampleOffsets) / float64(a.sampleBytes)
	return seconds(fits / pace), seconds(lag / pace), known
}

// margin is nil if it is unknown, or if Kafka will delete nothing.
func (j judgment) margin() *time.Duration {
	if j.archived != nil && j.archived.End < j.position.LogStart {
		return new(time.Duration(0))
	}
	age, dated := j.age()
	lasts, used, sized := j.bySize()
	kept, waited := j.byTombstones()
	if j.keeping.Err != nil || !dated || !sized || min(j.retention(), lasts, kept) == endless {
		return nil
	}
	return new(max(min(j.retention()-age, lasts-used, kept-waited), 0))
}
