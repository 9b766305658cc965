package segment

import "errors"

// maxTimesWalk keeps a search for times from reading much of a file that has no index.
const maxTimesWalk = 4 << 20

// BatchTimes are a batch's first and largest timestamps, or None.
type BatchTimes struct{ First, Max int64 }

// TimesAt returns the times of the first batch with an offset from first up to end.
// Both are None if that batch is far from any known position. It checks no checksum.
func (f File) TimesAt(first, end int64) (times BatchTimes, found bool, _ error) {
	times = BatchTimes{None, None}
	c, err := f.seekWithin(first, maxTimesWalk)
	if errors.Is(err, errTooFar) {
		return times, true, nil
	}
	if err != nil || c.atEnd() {
		return times, false, err
	}
	var b batch
	if err := c.peek(&b, nil); err != nil || b.first >= end {
		return times, false, err
	}
	return BatchTimes{b.firstTime, b.maxTime}, true, nil
}
