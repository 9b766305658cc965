package repair

import (
	"fmt"
)

// Kind says what a note is about.
type Kind string

// The kinds of note.
const (
	// Rebuilt is a record, page or index that was written anew.
	Rebuilt Kind = "rebuilt"
	// Recovered is offsets that readers get again.
	Recovered Kind = "recovered"
	// Refilled is an object, some offsets or a record's content that came from the copy.
	Refilled Kind = "refilled"
	// Damaged is a .log object that is missing, or is not what was written.
	Damaged Kind = "damaged"
	// Lost is offsets that became a gap.
	Lost Kind = "gap"
	// Diverged is a .log object that is kept apart from the history.
	Diverged Kind = "diverged"
	// Erased is a .log object that has erased records, and that no entry is to name.
	Erased Kind = "erased"
	// Doubtful is what the objects cannot decide.
	Doubtful Kind = "doubtful"
	// Linked is another archive, which has some of this one's history.
	Linked Kind = "linked"
	// Foreign is an object that is not Sediment's, and is left alone.
	Foreign Kind = "foreign"
)

// Note is one thing that a repair found or did, or in a dry run would do.
type Note struct {
	Kind Kind
	Text string
}

// Result is what became of the archive's record, a topic's, or a partition.
type Result struct {
	// Subject is the archive, topic or partition, in words.
	Subject string
	Notes   []Note
	// Changed means that something was written, or would be.
	Changed bool
	// Err is why the subject could not be repaired.
	Err error
}

func (r *Result) note(kind Kind, format string, args ...any) {
	r.Notes = append(r.Notes, Note{kind, fmt.Sprintf(format, args...)})
}
