package repack

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
)

// maxExamples is how many unreadable entries a report names.
const maxExamples = 10

// Report is what a job has done to one topic, or in a dry run would do.
type Report struct {
	Cluster  string
	Topic    manifest.Topic
	Encoding entry.Encoding
	// AdoptedBy is set for a predecessor, and is the topic whose link has led to it.
	AdoptedBy manifest.TopicRef
	// LeftAlone, if set, says why the job has left all of the topic, or the rest of it. That is no failure.
	LeftAlone string
	Held      bool

	// Total is all the entries of the shard's partitions. A dry run estimates what they take afterwards.
	Total Change
	// Merged counts the entries that were merged, and Rewritten those that were rewritten by themselves.
	Merged, Rewritten int64
	// ErasureRecords counts those that were encrypted, or encrypted again.
	ErasureRecords int

	// These count entries that stay as they are. Locked ones lack a key, and a repair has SetAside some as damaged.
	Cold, Locked, Damaged, SetAside int64
	// Examples has the errors of the first few that are locked or damaged.
	Examples []error
	// Errors are what has stopped the work on the topic, or on one of its partitions.
	Errors []error

	// encryptedStays means that an encrypted entry is among those that stay.
	encryptedStays bool
}

// Failed reports whether something that was to be rewritten could not be.
func (r *Report) Failed() bool { return r.Locked+r.Damaged > 0 || len(r.Errors) > 0 }

// Changed reports whether anything was rewritten.
func (r *Report) Changed() bool { return r.Merged+r.Rewritten > 0 || r.ErasureRecords > 0 }

// FormerRecipients returns those that the topic has had, and that its encoding does not have.
func (r *Report) FormerRecipients() []string {
	if r.Encoding.EncryptTo.IsZero() {
		return nil
	}
	wanted := r.Encoding.EncryptTo.Names()
	return slices.DeleteFunc(slices.Clone(r.Topic.Recipients), func(name string) bool { return slices.Contains(wanted, name) })
}

// StillNeeded returns the former recipients whose keys some of the topic may still need.
func (r *Report) StillNeeded() []string {
	if r.LeftAlone == "" && len(r.Errors) == 0 && !r.encryptedStays && r.SetAside == 0 {
		return nil
	}
	return r.FormerRecipients()
}

func (r *Report) noteChange(c Change) { r.Total.After = r.Total.After.minus(c.Before).plus(c.After) }

func (r *Report) noteCold(e manifest.Entry) {
	r.Cold, r.encryptedStays = r.Cold+1, r.encryptedStays || e.Encrypted()
}

func (r *Report) noteUnreadable(p *manifest.Partition, u Unreadable) {
	if errors.Is(u.Err, entry.ErrNoKey) {
		r.Locked++
	} else {
		r.Damaged++
	}
	r.encryptedStays = r.encryptedStays || u.Entry.Encrypted()
	r.noteExamples(fmt.Errorf("%s: offsets [%d, %d) stay as they are: %w", p, u.Entry.First, u.Entry.End, u.Err))
}

func (r *Report) noteExamples(errs ...error) {
	r.Examples = append(r.Examples, errs[:min(len(errs), maxExamples-len(r.Examples))]...)
}

// add takes in a partition's report.
func (r *Report) add(part Report) {
	r.Total.Add(part.Total)
	r.Merged, r.Rewritten, r.Cold = r.Merged+part.Merged, r.Rewritten+part.Rewritten, r.Cold+part.Cold
	r.Locked, r.Damaged, r.SetAside = r.Locked+part.Locked, r.Damaged+part.Damaged, r.SetAside+part.SetAside
	r.encryptedStays = r.encryptedStays || part.encryptedStays
	r.noteExamples(part.Examples...)
}
