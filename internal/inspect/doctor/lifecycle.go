package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/store"
)

// usualSoftDelete is what new buckets get at Google and Azure.
const usualSoftDelete = 7 * 24 * time.Hour

func (c *checker) checkLifecycle(ctx context.Context) Finding {
	reader, supported := c.store.(store.LifecycleReader)
	switch {
	case !supported:
		return skipped("a bucket")
	case c.deleted == "":
		return skipped("a store that can be written and deleted from")
	}
	l, err := reader.Lifecycle(ctx, c.deleted)
	const byHand = "see for yourself that no rule deletes live objects, and that old versions expire"
	switch {
	case errors.Is(err, store.ErrDenied):
		return warning(err.Error(), "grant "+c.permissionName(readingRules)+", which only doctor uses, or "+byHand)
	case err != nil:
		return warning(err.Error(), byHand)
	}
	return lifecycleFinding(l)
}

func lifecycleFinding(l store.Lifecycle) Finding {
	const expire = "add a lifecycle rule that deletes noncurrent versions after some days, for the whole prefix"
	days := plural(int(l.SoftDelete/(24*time.Hour)), "day")
	switch {
	case len(l.Removing) > 0:
		return failed(fmt.Sprintf("the bucket's rule %s deletes live objects of the archive, or puts them out of reach",
			formatNames(l.Removing)),
			"remove the rule, or keep it off the archive's prefix; the agent's retention is what removes old data")
	case l.Versioning && l.RulesUnseen:
		return warning("versioning is on, and the rules cannot be seen from here: without one, "+
			"all that is deleted or replaced is billed for good", "if there is none, "+expire)
	case l.Versioning && !l.VersionsExpire:
		return warning("versioning is on with no rule that expires old versions, "+
			"so all that is deleted or replaced is billed for good", expire)
	case l.SoftDelete > usualSoftDelete:
		return warning("soft delete bills all that is deleted or replaced for "+days,
			"shorten soft delete to a week or less, unless you want that")
	}
	detail := "no versioning"
	if l.Versioning {
		detail = "old versions expire"
	}
	if l.SoftDelete > 0 {
		detail += "; soft delete ends after " + days
	}
	if l.RulesUnseen {
		return ok("%s; see for yourself that no rule deletes or archives live objects", detail)
	}
	return ok("%s; no rule removes live objects", detail)
}
