package layout

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The suffixes that make object names from an entry's stem.
const (
	LogSuffix       = ".log"
	IndexSuffix     = ".index"
	TimeIndexSuffix = ".timeindex"
	TxnSuffix       = ".txn"
	BatchesSuffix   = ".batches"
)

// Stem returns the name, less its suffix, of the objects of an entry. The
// random part keeps apart writers that upload the same offsets.
func Stem(first, generation int64, random uint64) string {
	return fmt.Sprintf("%020d.%d-%016x", first, generation, random)
}

// LogName returns the name of an entry's .log object. An encoding is the suffixes that follow ".log", such as "zst.age".
func LogName(stem, encoding string) string {
	if encoding == "" {
		return stem + LogSuffix
	}
	return stem + LogSuffix + "." + encoding
}

// ParseLogName undoes [LogName]. It reports false for the name of any other object of a partition.
func ParseLogName(name string) (stem, encoding string, ok bool) {
	stem, encoding, ok = strings.Cut(name, LogSuffix)
	return stem, strings.TrimPrefix(encoding, "."), ok
}

// PageName returns the name of a page of entries.
func PageName(generation int64, random uint64) string {
	return fmt.Sprintf("page-%d-%016x.json", generation, random)
}

var objectName = regexp.MustCompile(
	`^(?:\d{20}\.(\d{1,18})-[0-9a-f]{16}\.(?:log(?:\.zst)?(?:\.age)?|index|timeindex|txn|batches)` +
		`|page-(\d{1,18})-[0-9a-f]{16}\.json)$`)

// Generation returns the generation under which an entry's object or a page
// was begun. It reports false for any other name, the manifest's included.
func Generation(name string) (int64, bool) {
	match := objectName.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	generation, err := strconv.ParseInt(match[1]+match[2], 10, 64)
	return generation, err == nil
}
