package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// isLikelyTime is true from 2002 through 2099. That leaves out the numbers by which
// scripts say "never" or "always": rows of nines, powers of ten, and Long.MAX_VALUE.
func isLikelyTime(t time.Time) bool {
	const year2002, year2100 = 1_009_843_200, 4_102_444_800
	return t.Unix() >= year2002 && t.Unix() < year2100
}

// epochSyntax has an optional @, a whole number, an optional fraction, and an optional unit.
var epochSyntax = regexp.MustCompile(`^(@?)(\d+)(\.\d+)?\s*(s|ms|us|ns)?$`)

// ParseTime reads RFC 3339, a date in UTC, epoch milliseconds, an epoch time with
// its unit such as @1769860800s, or a duration that means that long before now.
//
// It refuses a bare number that is plainly in another unit, and does not guess: a trim
// would then delete what the same command used to leave.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t, nil
		}
	}
	if epoch, ok := splitEpoch(text); ok {
		switch {
		case epoch.marked && epoch.unit != "":
			return epoch.time(), nil
		case epoch.likelyUnit() != "":
			return time.Time{}, epoch.refusal(text)
		case epoch.unit == "" && epoch.fraction == "" && !epoch.marked:
			return time.UnixMilli(epoch.whole), nil
		}
	}
	if ago, err := ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time; "+
		"write it like 2026-01-31T12:00:00Z, 2026-01-31, 1769860800000, @1769860800s, or 2h for that long ago", text)
}

// DoubtfulTime reports whether ParseTime reads text as milliseconds into an unlikely year. Test
// data has such timestamps, but 3600 and 20260131120000 were probably meant otherwise.
func DoubtfulTime(text string) bool {
	ms, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	return err == nil && ms > 0 && !isLikelyTime(time.UnixMilli(int64(ms)))
}

// epochTime is a number that may count from 1970.
type epochTime struct {
	marked         bool // by @
	whole          int64
	fraction, unit string
}

func splitEpoch(text string) (epochTime, bool) {
	parts := epochSyntax.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return epochTime{}, false
	}
	whole, err := strconv.ParseInt(parts[2], 10, 64)
	e := epochTime{marked: parts[1] != "", whole: whole, fraction: parts[3], unit: parts[4]}
	// Kafka's milliseconds must be able to hold it.
	return e, err == nil && (e.unit != "s" || whole < math.MaxInt64/1000)
}

func (e epochTime) time() time.Time {
	unit, _ := time.ParseDuration("1" + e.unit)                  // the syntax has only Go's units
	fraction, _ := time.ParseDuration("0" + e.fraction + e.unit) // and only digits
	perSecond := int64(time.Second / unit)
	return time.Unix(e.whole/perSecond, e.whole%perSecond*int64(unit)).Add(fraction)
}

// likelyUnit returns the unit of a number that would be misread, as milliseconds or as a duration.
func (e epochTime) likelyUnit() string {
	units := []string{"s", "us", "ns"}
	if e.unit != "" {
		units = []string{e.unit}
	}
	for _, unit := range units {
		e.unit = unit
		if isLikelyTime(e.time()) {
			return unit
		}
	}
	return ""
}

func (e epochTime) refusal(text string) error {
	spell := func(unit string) string {
		e := e
		e.unit = unit
		return fmt.Sprintf("@%d%s%s for %s", e.whole, e.fraction, unit, e.time().UTC().Format(time.RFC3339Nano))
	}
	unit := e.likelyUnit()
	name := map[string]string{"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}[unit]
	if e.unit != "" {
		return fmt.Errorf("%q looks like epoch %s, but without @ it means that long ago; write %s", text, name, spell(unit))
	}
	return fmt.Errorf("%q looks like epoch %s, but a bare number is in milliseconds; write %s, or %s",
		text, name, spell(unit), spell("ms"))
}
