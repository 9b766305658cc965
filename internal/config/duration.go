package config

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"
)

var (
	durationSyntax = regexp.MustCompile(`^(\d+(\.\d+)?\s*(ms|s|m|h|d)\s*)+$`)
	durationPart   = regexp.MustCompile(`([\d.]+)\s*([a-z]+)`)
	// M is months in many notations, so it is never folded to m.
	capitalM = regexp.MustCompile(`M([^sS]|$)`)
	minutes  = regexp.MustCompile(`(?i)\d\s*m([^a-z]|$)`)
)

// ParseDuration reads a duration such as 90s, 5m, 12h, 30d or 1d12h. A day is
// 24 hours. It refuses a negative one, and a bare number other than 0.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if text == "0" {
		return 0, nil
	}
	lower := strings.ToLower(text)
	if !durationSyntax.MatchString(lower) || capitalM.MatchString(text) {
		return 0, fmt.Errorf("%q is not a duration; write a number and a unit, like 90s, 5m, 12h or 30d", text)
	}
	// Exact arithmetic neither rounds 0.1d nor wraps around.
	total := new(big.Rat)
	for _, part := range durationPart.FindAllStringSubmatch(lower, -1) {
		n, ok := new(big.Rat).SetString(part[1])
		if !ok {
			return 0, fmt.Errorf("%.20q has too many digits", text)
		}
		total.Add(total, n.Mul(n, big.NewRat(int64(unitLength(part[2])), 1)))
	}
	if total.Cmp(big.NewRat(math.MaxInt64, 1)) > 0 {
		return 0, fmt.Errorf("%q is too long; the limit is 106751d", text)
	}
	return time.Duration(new(big.Int).Quo(total.Num(), total.Denom()).Int64()), nil
}

func unitLength(unit string) time.Duration {
	return map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}[unit]
}

func parseInterval(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		return 0, errors.New("must be longer than zero, like 10s")
	}
	return d, err
}

func parseIntervalOrOff(text string) (time.Duration, error) {
	if isOff(text) {
		return 0, nil
	}
	d, err := parseInterval(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or off", err)
	}
	return d, nil
}

// RetentionKind is one of the three ways to say how long the archive keeps data.
type RetentionKind string

// The kinds of retention.
const (
	RetainTopic    RetentionKind = "topic"    // as long as Kafka does
	RetainForever  RetentionKind = "forever"  // without limit
	RetainDuration RetentionKind = "duration" // for Retention.Age
)

// Retention says how long the archive keeps data. Its zero value is unset.
type Retention struct {
	Kind RetentionKind
	Age  time.Duration
}

// ParseRetention reads topic, forever or a duration. It refuses any value that
// could be read in two ways, since the wrong one deletes data.
func ParseRetention(text string) (Retention, error) {
	text = strings.TrimSpace(text)
	if kind, err := oneOf(RetainTopic, RetainForever)(text); err == nil {
		return Retention{Kind: kind}, nil
	}
	if age, err := parseInterval(text); err == nil && !minutes.MatchString(text) {
		return Retention{Kind: RetainDuration, Age: age}, nil
	}
	return Retention{}, fmt.Errorf("%q %s; write topic, forever, or a duration like 12h or 90d", text, retentionProblem(text))
}

func retentionProblem(text string) string {
	age, err := ParseDuration(text)
	switch {
	case strings.HasPrefix(text, "-"):
		return "is negative"
	case err == nil && age == 0:
		return "would keep nothing"
	case minutes.MatchString(text):
		return "could mean minutes or months"
	case text != "" && strings.Trim(text, "0123456789.") == "":
		return "has no unit"
	default:
		return "is not a retention"
	}
}
