package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads RFC 3339, a date in UTC, epoch milliseconds, or a duration
// that means that long before now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t, nil
		}
	}
	if ms, err := strconv.ParseUint(text, 10, 63); err == nil {
		return time.UnixMilli(int64(ms)), nil
	}
	if ago, err := ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time; "+
		"write it like 2026-01-31T12:00:00Z, 2026-01-31, 1769860800000, or 2h for that long ago", text)
}
