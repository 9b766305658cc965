package access

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Options describe a restore.
type Options struct {
	// Topics has the restored topics' names in the target, by their names in the source.
	Topics map[string]string
	// SameCluster means that the target is the source's own cluster. It gets only the topics' own ACLs.
	SameCluster bool
	// DryRun makes every check, and changes nothing.
	DryRun bool
}

// Restore adds the saved ACLs and quotas that the cluster lacks, and never changes or removes one.
// It checks both before it adds either. The notes are for the user, also beside an error.
// Call it last: the ACLs may take away the caller's own access to the topics and groups.
func Restore(ctx context.Context, admin *kadm.Client, s Saved, o Options) (notes []string, _ error) {
	acls, notes, err := prepareACLs(ctx, admin, s, o)
	if err != nil {
		return notes, fmt.Errorf("restore ACLs: %w", err)
	}
	var quotas []kadm.AlterClientQuotaEntry
	if !o.SameCluster {
		var more []string
		quotas, more, err = prepareQuotas(ctx, admin, s)
		notes = append(notes, more...)
	}
	if err != nil {
		return notes, fmt.Errorf("restore client quotas: %w", err)
	}
	counts := fmt.Sprintf("%s and %s", count(len(acls), "ACL"), count(len(quotas), "client quota"))
	if o.DryRun {
		return append(notes, "would add "+counts), nil
	}
	// Quotas come first, since the ACLs may take away the right to set them.
	if err := alterQuotas(ctx, quotas, admin.AlterClientQuotas); err != nil {
		return notes, fmt.Errorf("restore client quotas: %w", err)
	}
	if err := createACLs(ctx, admin, acls); err != nil {
		return notes, fmt.Errorf("restore ACLs: %w", err)
	}
	return append(notes, "added "+counts), nil
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// doubts returns a note if the list may be one that was removed on purpose.
func (h header) doubts(what, archive string) []string {
	if h.EmptySince.IsZero() {
		return nil
	}
	return []string{fmt.Sprintf("the cluster of archive %s listed no %s from %s on; those from before then are used",
		archive, what, h.EmptySince.Format(time.RFC3339))}
}

// withMessage adds what the broker said about an error code.
func withMessage(err error, message string) error {
	if message == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, message)
}
