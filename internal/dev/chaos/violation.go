package chaos

import (
	"errors"
	"fmt"
	"slices"
)

// The ways in which an archive can break its promises.
var (
	errLost               = errors.New("lost")
	errRepeated           = errors.New("repeated")
	errReordered          = errors.New("reordered")
	errAltered            = errors.New("altered")
	errNeverSent          = errors.New("never sent")
	errAborted            = errors.New("aborted, yet shown")
	errPartialTransaction = errors.New("part of a transaction")
	errGap                = errors.New("gap")
	errDiverged           = errors.New("set aside, though the cluster did not lose it")
	errTruncated          = errors.New("lost by the cluster, yet shown")
	errNotErased          = errors.New("erased, yet shown")
	errUnexpired          = errors.New("past its retention, yet there")
	errShrunk             = errors.New("the archive's end went back")
	errRewound            = errors.New("marked as rewound")
	errAhead              = errors.New("a log start is ahead of the archive")
	errOrphan             = errors.New("orphan")
)

// examples is how many violations of one kind a report spells out.
const examples = 5

// violations is what a check has found.
type violations struct {
	shown  []error
	counts map[error]int
}

func (v *violations) add(kind error, format string, args ...any) {
	if v.counts == nil {
		v.counts = map[error]int{}
	}
	if v.counts[kind]++; v.counts[kind] <= examples {
		v.shown = append(v.shown, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
	}
}

func (v *violations) err() error {
	all := slices.Clone(v.shown)
	for kind, count := range v.counts {
		if count > examples {
			all = append(all, fmt.Errorf("%w: %d more", kind, count-examples))
		}
	}
	return errors.Join(all...)
}
