package gcs

import (
	"context"
	"fmt"

	"cloud.google.com/go/storage"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

func (s *service) Lifecycle(ctx context.Context, prefix, _ string) (store.Lifecycle, error) {
	bucket, err := s.bucket.Attrs(ctx)
	if err != nil {
		return store.Lifecycle{}, translate(err)
	}
	l := store.Lifecycle{Versioning: bucket.VersioningEnabled}
	if bucket.SoftDeletePolicy != nil {
		l.SoftDelete = bucket.SoftDeletePolicy.RetentionDuration
	}
	for i, rule := range bucket.Lifecycle.Rules {
		c := rule.Condition
		all, some := ruleCovers(c, prefix)
		noncurrent := c.Liveness == storage.Archived || c.DaysSinceNoncurrentTime > 0 ||
			c.NumNewerVersions > 0 || !c.NoncurrentTimeBefore.IsZero()
		switch {
		case rule.Action.Type != storage.DeleteAction || !some:
		case !noncurrent:
			l.Removing = append(l.Removing, fmt.Sprint("number ", i+1))
		case all && c.NumNewerVersions == 0 && c.NoncurrentTimeBefore.IsZero() && c.CreatedBefore.IsZero():
			l.VersionsExpire = true // the other conditions leave some versions for good
		}
	}
	return l, nil
}

// ruleCovers takes a rule for custom times to reach nothing, since objects get none.
func ruleCovers(c storage.LifecycleCondition, prefix string) (all, some bool) {
	if c.DaysSinceCustomTime > 0 || !c.CustomTimeBefore.IsZero() {
		return false, false
	}
	all = len(c.MatchesPrefix) == 0
	for _, rule := range c.MatchesPrefix {
		a, s := remote.RuleCovers(rule, prefix)
		all, some = all || a, some || s
	}
	return all && len(c.MatchesSuffix)+len(c.MatchesStorageClasses) == 0, all || some
}
