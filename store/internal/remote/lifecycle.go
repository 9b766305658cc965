package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sediment-kafka/sediment/store"
)

// LifecycleService is a [Service] that can read its bucket's settings.
type LifecycleService interface {
	// Lifecycle describes what becomes of the keys under prefix. deleted is a whole key.
	Lifecycle(ctx context.Context, prefix, deleted string) (store.Lifecycle, error)
}

func (s *bucket) Lifecycle(ctx context.Context, deleted string) (store.Lifecycle, error) {
	service, ok := s.service.(LifecycleService)
	if !ok {
		return store.Lifecycle{}, errors.ErrUnsupported
	}
	l, err := Retry(ctx, s.retries, func() (store.Lifecycle, error) {
		return service.Lifecycle(ctx, s.prefix, s.prefix+deleted)
	})
	if err != nil {
		return l, fmt.Errorf("read the settings of %s: %w", s.name, err)
	}
	return l, nil
}

// RuleCovers says whether a rule for the keys that start with rule applies to all, or
// to some, of those that start with prefix.
func RuleCovers(rule, prefix string) (all, some bool) {
	all = strings.HasPrefix(prefix, rule)
	return all, all || strings.HasPrefix(rule, prefix)
}
