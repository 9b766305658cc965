package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Any commit of a repair makes `sediment copy` refuse the partition. So in an archive that is
// being copied to, only a loss is a reason for one: what no manifest names is a copy under way.

// isBeingCopied reports whether `sediment copy` can go on from a manifest.
func (p *partitionRepair) isBeingCopied(s stored) bool {
	return p.isCopying() && s.manifest != nil && s.manifest.Copy != nil && len(s.allLostPages()) == 0
}

// scanUnlessCopying returns a scan of the named objects alone if the copying is to go on.
// whole then means that it needs no commit.
func (p *partitionRepair) scanUnlessCopying(ctx context.Context) (s *partitionScan, whole bool, err error) {
	if s, err = p.scanPartition(ctx, true); err != nil || !s.onlyNamed {
		return s, false, err
	}
	now, err := p.load(ctx)
	if err != nil {
		return s, false, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.before.named)) {
		for _, e := range s.before.named[name] {
			if _, intact := s.logs[name].rangeOf(*e); intact || !now.lists(*e) {
				continue
			}
			if p.refill == nil {
				s, err = p.scanPartition(ctx, false)
				return s, false, err
			}
			return s, false, fmt.Errorf("%s is missing or damaged, and --from cannot give it back as it is; %w",
				p.partition.Key(name), errEndsCopying)
		}
	}
	return s, true, nil
}

var errEndsCopying = errors.New("the manifest is left as it is, since a commit would end the copying: " +
	"run 'sediment copy', which drops what the source has replaced, or else repair without --from")

// noteEndOfCopying is for a plan that is to be committed.
func (pl *planner) noteEndOfCopying() {
	if m := pl.stored.manifest; pl.Changed && pl.repair.isCopying() && (m == nil || m.Copy != nil) {
		pl.note(Rebuilt, "it is a copy, and 'sediment copy' refuses it after this repair; "+
			"to copy it afresh, and lose what only the copy has, remove everything under %s", pl.key(""))
	}
}
