package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sediment-kafka/sediment/manifest"
)

// table prints its header only if it gets a row.
type table struct {
	out    *tabwriter.Writer
	header []string
}

func newTable(w io.Writer, header ...string) *table {
	return &table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), header}
}

func (t *table) add(cells ...string) {
	if header := t.header; header != nil {
		t.header = nil
		t.add(header...)
	}
	fmt.Fprintln(t.out, strings.Join(cells, "\t"))
}

func (t *table) flush() { _ = t.out.Flush() }

// worstShown is how many partitions a table has without --all.
const worstShown = 20

func firstRows[T any](rows []T, all bool) []T {
	if all {
		return rows
	}
	return rows[:min(len(rows), worstShown)]
}

func noteHiddenRows(w io.Writer, hidden int) {
	if hidden > 0 {
		fmt.Fprintf(w, "and %d more, none of them worse; --all lists them\n", hidden)
	}
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func count(n int64, noun string) string { return english.Plural(int(n), noun, "") }

func span(r manifest.Range) string { return fmt.Sprintf("[%d, %d)", r.First, r.End) }

// spans formats the first few ranges, or "-" for none.
func spans(ranges []manifest.Range) string {
	const shown = 3
	var parts []string
	for _, r := range ranges[:min(len(ranges), shown)] {
		parts = append(parts, span(r))
	}
	switch {
	case len(ranges) == 0:
		return "-"
	case len(ranges) > shown:
		parts = append(parts, fmt.Sprintf("and %d more", len(ranges)-shown))
	}
	return strings.Join(parts, " ")
}

// pairs gives ranges the form that they have in JSON, where none is [].
func pairs(ranges []manifest.Range) [][2]int64 {
	out := [][2]int64{}
	for _, r := range ranges {
		out = append(out, [2]int64{r.First, r.End})
	}
	return out
}

func date(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// recordTime formats a Kafka timestamp.
func recordTime(ms int64) string {
	if ms < 0 {
		return "-"
	}
	return date(time.UnixMilli(ms))
}

// partitionJSON is the fields with which a line about a partition starts.
type partitionJSON struct {
	Cluster   string `json:"cluster"`
	Topic     string `json:"topic"`
	TopicID   string `json:"topic_id"`
	Partition int32  `json:"partition"`
}

// caveatsJSON is what a reader should know of a partition, besides its gaps.
type caveatsJSON struct {
	StableOffset     *int64     `json:"stable_offset,omitempty"`
	MissingDeletions [][2]int64 `json:"missing_deletions,omitempty"`
}

// caveats formats the same for the end of a table's row.
func caveats(stable *int64, missingDeletions []manifest.Range) (text string) {
	if stable != nil {
		text += fmt.Sprintf("  open transaction: read_committed stops at %d", *stable)
	}
	if len(missingDeletions) > 0 {
		text += "  deletions may be missing: " + spans(missingDeletions)
	}
	return text
}

// printable keeps a text on its line, and from steering the terminal.
func printable(text string) string {
	text = strings.ReplaceAll(text, "\n", "; ")
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func orDash[T any](value *T, format func(T) string) string {
	if value == nil {
		return "-"
	}
	return format(*value)
}
