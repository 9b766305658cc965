package access

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Saved is what the agents have saved of a cluster's ACLs and client quotas.
type Saved struct {
	acls   aclRecord
	quotas quotaRecord
	// aclsFrom and quotasFrom name the archives that had the records. They are empty where none had.
	aclsFrom, quotasFrom string
}

// IsZero reports whether neither ACLs nor quotas were ever saved. A saved list that is empty is not zero.
func (s Saved) IsZero() bool { return s.aclsFrom == "" && s.quotasFrom == "" }

// Load returns the archive's ACLs and quotas. Where it has no record of one of
// the two, that comes from the nearest archive that it continues.
func Load(ctx context.Context, a *manifest.Archive) (s Saved, err error) {
	if s.acls, s.aclsFrom, err = nearest(ctx, a, aclCodec, layout.ACLsKey); err != nil {
		return Saved{}, fmt.Errorf("load the saved ACLs: %w", err)
	}
	if s.quotas, s.quotasFrom, err = nearest(ctx, a, quotaCodec, layout.QuotasKey); err != nil {
		return Saved{}, fmt.Errorf("load the saved client quotas: %w", err)
	}
	return s, nil
}

func nearest[R aclRecord | quotaRecord](
	ctx context.Context, a *manifest.Archive, codec versioned.Codec[R], key func(cluster string) string,
) (none R, archive string, _ error) {
	for names, i := []string{a.Cluster()}, 0; i < len(names); i++ {
		r, _, err := codec.Load(ctx, a.Store(), key(names[i]))
		if !errors.Is(err, store.ErrNotFound) {
			return r, names[i], err
		}
		lacking, err := manifest.Open(ctx, a.Store(), names[i])
		if errors.Is(err, manifest.ErrNoArchive) {
			continue
		} else if err != nil {
			return none, "", err
		}
		for _, name := range lacking.Succeeds().Continues {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return none, "", nil
}
