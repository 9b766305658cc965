package chaos

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var allViolations = []error{
	errLost, errRepeated, errReordered, errAltered, errNeverSent, errAborted, errPartialTransaction,
	errTruncated, errUnexpired, errGap, errDiverged, errShrunk, errRewound, errOrphan, errAhead, errNotErased,
}

// requireOnly requires exactly these kinds of violation.
func requireOnly(t *testing.T, err error, want ...error) {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(allViolations), func(kind error) bool { return !errors.Is(err, kind) })
	require.ElementsMatch(t, want, found, "the checker said: %v", err)
	require.Equal(t, len(want) == 0, err == nil, err)
}

var first, second = partition{"t", 0}, partition{"t", 1}

func TestEachViolationInTheRecordsIsCaught(t *testing.T) {
	a, b := record{first, "a", 0, "k", new("1")}, record{first, "b", 1, "k", nil}
	c, elsewhere := record{first, "c", 2, "l", new("3")}, record{second, "elsewhere", 0, "k", new("4")}
	undone, failed := record{first, "undone", 3, "m", new("5")}, record{first, "failed", unacknowledged, "m", new("6")}
	x, y := record{first, "x", 6, "n", new("7")}, record{second, "y", 1, "n", new("8")}
	plain := []sent{{a, committed, ""}, {b, committed, ""}, {c, committed, ""}, {elsewhere, committed, ""}}
	transactional := append(slices.Clone(plain),
		sent{undone, aborted, "1"}, sent{failed, aborted, "1"}, sent{x, inDoubt, "2"}, sent{y, inDoubt, "2"})
	changed := func(r record, change func(*record)) record { change(&r); return r }
	landed := changed(failed, func(r *record) { r.Offset = 4 })

	// Later values of the key of c, and of x.
	abortedC, doubtfulC := record{first, "abortedC", 4, "l", nil}, record{first, "doubtfulC", 7, "l", nil}
	newerX := record{first, "newerX", 8, "n", nil}
	both := append(slices.Clone(transactional),
		sent{abortedC, aborted, "1"}, sent{doubtfulC, inDoubt, "2"}, sent{newerX, committed, "3"})
	replaced := record{first, "replaced", 2, "l", new("9")}
	unclean := append(slices.Clone(plain), sent{replaced, truncated, ""})

	for name, test := range map[string]struct {
		ledger    []sent
		compacted bool
		read      []record
		want      error
	}{
		"all is there":            {plain, false, []record{a, b, c, elsewhere}, nil},
		"partitions interleave":   {plain, false, []record{a, b, elsewhere, c}, nil},
		"nothing is read":         {plain, false, nil, errLost},
		"the first is missing":    {plain, false, []record{b, c, elsewhere}, errLost},
		"the last is missing":     {plain, false, []record{a, b, elsewhere}, errLost},
		"twice at its offset":     {plain, false, []record{a, b, b, c, elsewhere}, errRepeated},
		"again at a later offset": {plain, false, []record{a, b, c, changed(a, func(r *record) { r.Offset = 3 }), elsewhere}, errRepeated},
		"two change places":       {plain, false, []record{b, a, c, elsewhere}, errReordered},
		"at another offset":       {plain, false, []record{a, b, changed(c, func(r *record) { r.Offset = 3 }), elsewhere}, errReordered},
		"in another partition":    {plain, false, []record{a, b, elsewhere, changed(c, func(r *record) { r.partition = second })}, errReordered},
		"another value":           {plain, false, []record{changed(a, func(r *record) { r.Value = new("2") }), b, c, elsewhere}, errAltered},
		"another key":             {plain, false, []record{changed(a, func(r *record) { r.Key = "l" }), b, c, elsewhere}, errAltered},
		"empty for null":          {plain, false, []record{a, changed(b, func(r *record) { r.Value = new("") }), c, elsewhere}, errAltered},
		"never sent":              {plain, false, []record{a, b, c, undone, elsewhere}, errNeverSent},

		"an old value is compacted":     {plain, true, []record{b, c, elsewhere}, nil},
		"an old value stays":            {plain, true, []record{a, b, c, elsewhere}, nil},
		"a key is missing":              {plain, true, []record{a, b, elsewhere}, errLost},
		"a tombstone is missing":        {plain, true, []record{a, c, elsewhere}, errLost},
		"only another partition has it": {plain, true, []record{a, b, c}, errLost},

		"a doubtful commit failed":        {transactional, false, []record{a, b, c, elsewhere}, nil},
		"a doubtful commit landed":        {transactional, false, []record{a, b, c, x, elsewhere, y}, nil},
		"half of a doubtful commit":       {transactional, false, []record{a, b, c, x, elsewhere}, errPartialTransaction},
		"an aborted record":               {transactional, false, []record{a, b, c, undone, elsewhere}, errAborted},
		"an aborted, unacknowledged one":  {transactional, false, []record{a, b, c, landed, elsewhere}, errAborted},
		"uncommitted: the acknowledged":   {ignoringOutcomes(transactional), false, []record{a, b, c, undone, x, elsewhere, y}, nil},
		"uncommitted: and one more":       {ignoringOutcomes(transactional), false, []record{a, b, c, undone, landed, x, elsewhere, y}, nil},
		"uncommitted: no aborted records": {ignoringOutcomes(transactional), false, []record{a, b, c, x, elsewhere, y}, errLost},

		"compacted: a doubtful commit failed": {both, true, []record{b, c, newerX, elsewhere}, nil},
		"compacted: a doubtful commit landed": {both, true, []record{b, doubtfulC, newerX, elsewhere, y}, nil},
		"compacted: half of it":               {both, true, []record{b, c, newerX, elsewhere, y}, errPartialTransaction},
		"compacted: by an aborted record":     {both, true, []record{b, newerX, elsewhere}, errLost},

		"a truncated record is gone": {unclean, false, []record{a, b, c, elsewhere}, nil},
		"it is still shown":          {unclean[3:], false, []record{replaced, elsewhere}, errTruncated},
		"it is diverged":             {onlyTruncated(unclean), false, []record{replaced}, nil},
		"it is not diverged":         {onlyTruncated(unclean), false, nil, errLost},
	} {
		t.Run(name, func(t *testing.T) {
			if err := checkRecords(test.ledger, test.read, test.compacted, nil); test.want == nil {
				requireOnly(t, err)
			} else {
				requireOnly(t, err, test.want)
			}
		})
	}
}

func TestAReportNamesAFewRecordsAndCountsTheRest(t *testing.T) {
	var ledger []sent
	for offset := range int64(100) {
		ledger = append(ledger, sent{record: record{partition: first, ID: "a", Offset: offset}, Outcome: committed})
	}
	err := checkRecords(ledger, nil, false, nil)
	require.ErrorContains(t, err, "lost: a at t-0 offset 4\nlost: 95 more")
}
