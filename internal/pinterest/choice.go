package pinterest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/manifest"
)

// Choice is what the user has decided about segments that contradict each other. The zero value decides nothing.
type Choice struct {
	// History is the one to import where a partition has several. They count from 1, the oldest.
	History HistoryNumber
	// Skip has the segments to leave out.
	Skip []Skip
	// IgnoreTimestamps lets a segment follow one whose records are all newer.
	IgnoreTimestamps bool
}

// HistoryNumber is a number from 1 on, [Newest], or 0 for none.
type HistoryNumber int

// Newest is the last history, however many there are.
const Newest HistoryNumber = -1

// ParseHistory reads a number, "oldest" or "newest".
func ParseHistory(text string) (HistoryNumber, error) {
	switch number, err := strconv.Atoi(text); {
	case text == "newest":
		return Newest, nil
	case text == "oldest":
		return 1, nil
	case err != nil || number < 1:
		return 0, fmt.Errorf("%q is not oldest, newest, or a number from 1 on", text)
	default:
		return HistoryNumber(number), nil
	}
}

// Skip is the segments of one partition that have these base offsets.
type Skip struct {
	// Partition is spelled as in "orders-0".
	Partition string
	Bases     manifest.Range
}

// ParseSkip reads PARTITION:BASE, or PARTITION:FIRST-LAST for the base offsets from one to the other.
func ParseSkip(text string) (Skip, error) {
	partition, bases, _ := strings.Cut(text, ":")
	firstText, lastText, isRange := strings.Cut(bases, "-")
	if !isRange {
		lastText = firstText
	}
	_, named := parsePartition(partition)
	first, errFirst := strconv.ParseInt(firstText, 10, 64)
	last, errLast := strconv.ParseInt(lastText, 10, 64)
	if !named || errFirst != nil || errLast != nil || last < first || last == math.MaxInt64 {
		return Skip{}, fmt.Errorf("%q is not a partition and a segment's base offset, as in orders-0:1500 or orders-0:0-1500", text)
	}
	return Skip{partition, manifest.Range{First: first, End: last + 1}}, nil
}

func (c Choice) skips(p Partition, base int64) bool {
	return slices.ContainsFunc(c.Skip, func(s Skip) bool {
		return base >= s.Bases.First && base < s.Bases.End && s.Partition == p.String()
	})
}

// choose returns the history to import, or nil. What the archive or the live log contradicts is never chosen.
func (c Choice) choose(histories []*history) *history {
	var confirmed, possible []*history
	for _, h := range histories {
		if h.verdict == agree {
			confirmed = append(confirmed, h)
		}
		if h.verdict != disagree {
			possible = append(possible, h)
		}
	}
	newest := histories[len(histories)-1]
	var chosen *history
	switch {
	case len(histories) == 1 || c.History == Newest:
		chosen = newest
	case int(c.History) > len(histories):
	case c.History > 0:
		chosen = histories[c.History-1]
	case len(confirmed) == 1:
		chosen = confirmed[0]
	case len(possible) == 1: // One that is older than a former incarnation is of a former incarnation too.
		chosen = newest
	}
	if chosen == nil || chosen.verdict == disagree {
		return nil
	}
	return chosen
}

// maxListed is how many histories or ranges a message describes.
const maxListed = 8

// explain names the histories, and says how to go on.
func explain(p Partition, histories []*history, chosen *history) error {
	var text strings.Builder
	switch {
	case len(histories) == 1:
		text.WriteString("imported nothing: the bucket's segments are of another log, as after a topic was created again:")
	case chosen == nil:
		fmt.Fprintf(&text, "imported nothing: the bucket's segments are of %d histories, which contradict each other:", len(histories))
	default:
		fmt.Fprintf(&text, "imported only history %d of %d, which contradict each other:", number(histories, chosen), len(histories))
	}
	objected := slices.ContainsFunc(histories, func(h *history) bool { return h.verdict == disagree })
	for i, h := range histories {
		if i >= maxListed && i < len(histories)-1 && h != chosen {
			continue
		}
		fmt.Fprintf(&text, "\n  history %d: %s", i+1, h)
		if reason := cmp.Or(h.objection, h.conflict); reason != "" && (h != chosen || !objected) {
			text.WriteString("\n    " + reason)
		}
	}
	if chosen != nil {
		fmt.Fprintf(&text, "\n  To accept that, pass --history %d.", number(histories, chosen))
	} else if slices.ContainsFunc(histories, func(h *history) bool { return h.verdict != disagree }) {
		text.WriteString("\n  Choose one with --history NUMBER, oldest or newest.")
	}
	fmt.Fprintf(&text, "\n  To leave a segment out, pass --skip %s:BASE_OFFSET.", p)
	if objected {
		text.WriteString("\n  To keep another log's records, import them without --brokers, or under a new --cluster.")
	}
	return errors.New(text.String())
}

func number(histories []*history, h *history) int { return slices.Index(histories, h) + 1 }

// CheckChoice refuses to skip segments of a partition that the bucket lacks, since that is a slip.
func (b *Bucket) CheckChoice(c Choice) error {
	for _, skip := range c.Skip {
		if !slices.ContainsFunc(b.Partitions, func(p Partition) bool { return p.String() == skip.Partition }) {
			return fmt.Errorf("--skip names %s, and cluster %s has no such partition", skip.Partition, b.Cluster)
		}
	}
	return nil
}
