package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// prepareQuotas returns the quotas to set, once the cluster has validated them.
func prepareQuotas(ctx context.Context, admin *kadm.Client, s Saved) ([]kadm.AlterClientQuotaEntry, []string, error) {
	if s.quotasFrom == "" {
		return nil, []string{"no client quotas were saved: the source's agents lacked DescribeConfigs on the cluster"}, nil
	}
	if len(s.quotas.Quotas) == 0 {
		return nil, nil, nil
	}
	described, err := admin.DescribeClientQuotas(ctx, false, nil)
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return nil, nil, fmt.Errorf("the restore needs DescribeConfigs and AlterConfigs on the cluster: %w", err)
	} else if err != nil {
		return nil, nil, fmt.Errorf("list the target's quotas: %w", err)
	}
	missing, notes := planQuotas(s.quotas.Quotas, quotasOf(described))
	if len(missing) > 0 {
		notes = append(s.quotas.doubts("client quotas", s.quotasFrom), notes...)
	}
	return missing, notes, alterQuotas(ctx, missing, admin.ValidateAlterClientQuotas)
}

// quotasOf returns the quotas in the record's order.
func quotasOf(described kadm.DescribedClientQuotas) (quotas []quota) {
	for _, d := range described {
		q := quota{Values: map[string]float64{}}
		for _, c := range d.Entity {
			q.Entity = append(q.Entity, component(c))
		}
		slices.SortFunc(q.Entity, func(a, b component) int { return cmp.Compare(a.Type, b.Type) })
		for _, v := range d.Values {
			q.Values[v.Key] = v.Value
		}
		quotas = append(quotas, q)
	}
	slices.SortFunc(quotas, func(a, b quota) int { return cmp.Compare(a.key(), b.key()) })
	return quotas
}

// planQuotas returns the saved limits that the target does not set.
func planQuotas(saved, existing []quota) (missing []kadm.AlterClientQuotaEntry, notes []string) {
	limits := map[string]map[string]float64{}
	for _, q := range existing {
		limits[q.key()] = q.Values
	}
	var differing []string
	for _, q := range saved {
		entry := kadm.AlterClientQuotaEntry{Entity: q.entity()}
		for _, name := range slices.Sorted(maps.Keys(q.Values)) {
			if value, set := limits[q.key()][name]; !set {
				entry.Ops = append(entry.Ops, kadm.AlterClientQuotaOp{Key: name, Value: q.Values[name]})
			} else if value != q.Values[name] {
				differing = append(differing, fmt.Sprintf("%s of %s", name, entry.Entity))
			}
		}
		if len(entry.Ops) > 0 {
			missing = append(missing, entry)
		}
	}
	if len(differing) > 0 {
		notes = []string{fmt.Sprintf("the target keeps its own value for %s, such as %s",
			count(len(differing), "client quota"), differing[0])}
	}
	return missing, notes
}

func alterQuotas(
	ctx context.Context, entries []kadm.AlterClientQuotaEntry,
	alter func(context.Context, []kadm.AlterClientQuotaEntry) (kadm.AlteredClientQuotas, error),
) error {
	for some := range slices.Chunk(entries, perRequest) {
		results, err := alter(ctx, some)
		if err != nil {
			return fmt.Errorf("set quotas: %w", err)
		}
		for _, result := range results {
			switch {
			case errors.Is(result.Err, kerr.ClusterAuthorizationFailed):
				return fmt.Errorf("the restore needs AlterConfigs on the cluster: %w", result.Err)
			case result.Err != nil:
				return fmt.Errorf("set the quota of %s: %w", result.Entity, withMessage(result.Err, result.ErrMessage))
			}
		}
	}
	return nil
}
