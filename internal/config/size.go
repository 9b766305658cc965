package config

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
)

// Unlimited is the value of a rate or a size that sets no limit.
const Unlimited int64 = 0

const unlimited = "unlimited"

var (
	// humanize drops commas, which would turn 1,5GB into 15GB, and rounds away
	// a fraction of plain bytes, which would turn 1.000 into 1.
	sizeSyntax = regexp.MustCompile(`(?i)^(\d+\s*b?|\d+(\.\d+)?\s*[kmgtpe]i?b?)$`)
	perSecond  = regexp.MustCompile(`\s*/\s*[sS]$`)
	bitsUnit   = regexp.MustCompile(`[KMGT]b$`)
)

// ParseSize reads a number of bytes such as 512MiB, 1GB or 4096.
func ParseSize(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if !sizeSyntax.MatchString(text) {
		return 0, fmt.Errorf("%q is not a size; write one like 512MiB, 1.5GB or 4096, with no commas", text)
	}
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return 0, fmt.Errorf("%q is too large; a size must be under 8EiB", text)
	}
	return int64(n), nil
}

// ParseRate reads bytes a second, such as 100MiB/s. It gives Unlimited for
// "unlimited", and refuses zero, which might mean either that or a standstill.
func ParseRate(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, unlimited) {
		return Unlimited, nil
	}
	size := perSecond.ReplaceAllString(text, "")
	n, err := ParseSize(size)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a rate; write one above zero, like 100MiB/s, or unlimited", text)
	}
	if bitsUnit.MatchString(size) {
		return 0, fmt.Errorf("%q could mean bits or bytes; write bytes, like 100MB/s", text)
	}
	return n, nil
}

func parseSizeLimit(text string) (int64, error) {
	if strings.EqualFold(text, unlimited) {
		return Unlimited, nil
	}
	n, err := ParseSize(text)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a limit; write a size above zero, like 500GiB or 1.5TB, or unlimited", text)
	}
	return n, nil
}

// minMemory holds one part of an upload.
const minMemory = 8 * humanize.MiByte

// parseMemory catches a number that has lost its unit.
func parseMemory(text string) (int64, error) {
	n, err := ParseSize(text)
	if err == nil && n < minMemory {
		return 0, fmt.Errorf("%q is under 8MiB; write a size with its unit, like 96MiB", text)
	}
	return n, err
}

func parseRecordLimit(text string) (int64, error) {
	n, err := ParseSize(text)
	if err == nil && n < humanize.KiByte {
		return 0, fmt.Errorf("%q is under 1KiB; write a size with its unit, like 128MiB", text)
	}
	return n, err
}
