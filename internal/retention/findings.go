package retention

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Findings is what a sweep saw in a partition, and could not put right.
type Findings struct {
	layout.Partition
	// Kept are the .log objects that no manifest names, and that may not be deleted.
	Kept []Kept
	// Missing has an error for each named object that is gone or has another size.
	Missing []error
	// Broken is set if the manifest or a page is lost, damaged or put back. The sweep has failed with it.
	Broken error

	// cluster names the archive.
	cluster string
}

// Kept is an unnamed .log object for whose deletion there is no proof.
type Kept struct {
	audit.Verdict
	Key string
	// Recent means that it may be an upload that was under way, which its writer will make again.
	Recent bool
}

// IsEmpty reports whether the sweep found nothing.
func (f Findings) IsEmpty() bool { return len(f.Kept)+len(f.Missing) == 0 && f.Broken == nil }

// Unsettled reports whether the findings call for a repair, or will unless an upload is made again.
func (f Findings) Unsettled() bool {
	return f.Err() != nil || slices.ContainsFunc(f.Kept, func(k Kept) bool { return k.Worth == audit.Needed })
}

// Log tells how the findings differ from earlier ones.
func (f Findings) Log(log zerolog.Logger, earlier Findings) {
	switch err := f.Err(); {
	case err != nil && earlier.Err() == nil:
		log.Error().Err(err).Int("missing", len(f.Missing)).Int("kept", len(f.Kept)).Msg("this partition's archive needs a repair")
	case err == nil && earlier.Err() != nil:
		log.Info().Msg("this partition's archive is whole again")
	case err == nil && len(f.Kept) > len(earlier.Kept):
		last := f.Kept[len(f.Kept)-1]
		log.Info().Int("kept", len(f.Kept)).Str("key", last.Key).Str("why", last.Why).Msg("kept objects that no manifest names")
	}
}

// After returns the findings as they stand after earlier ones: what was kept then is no longer recent.
func (f Findings) After(earlier Findings) Findings {
	seen := map[string]bool{}
	for _, kept := range earlier.Kept {
		seen[kept.Key] = true
	}
	f.Kept = slices.Clone(f.Kept)
	for i := range f.Kept {
		f.Kept[i].Recent = f.Kept[i].Recent && !seen[f.Kept[i].Key]
	}
	return f
}

// Awaiting returns the findings of a writer that is yet to upload some offsets: what starts there is still recent.
func (f Findings) Awaiting(offsets manifest.Range) Findings {
	f.Kept = slices.Clone(f.Kept)
	for i, kept := range f.Kept {
		f.Kept[i].Recent = kept.Recent || offsets.First <= kept.First() && kept.First() < offsets.End
	}
	return f
}

// Stranded returns the kept objects whose records no reader gets, and no upload is about to bring.
func (f Findings) Stranded() []Kept {
	return slices.DeleteFunc(slices.Clone(f.Kept), func(k Kept) bool { return k.Recent || k.Worth != audit.Needed })
}

// MissingErr returns [manifest.ErrNeedsRepair] if any object is missing.
func (f Findings) MissingErr() error {
	if len(f.Missing) == 0 {
		return nil
	}
	// A missing object is not wrapped, since callers take that error for a race.
	return fmt.Errorf("%s%s; %w", f.Missing[0].Error(), andMore(len(f.Missing)), manifest.NeedsRepair(f.cluster))
}

// Err returns [manifest.ErrNeedsRepair] if the partition is broken, or any object is missing or stranded.
func (f Findings) Err() error {
	stranded := f.Stranded()
	if err := cmp.Or(f.Broken, f.MissingErr()); err != nil || len(stranded) == 0 {
		return err
	}
	return fmt.Errorf("no manifest names %s, and it is kept because %s%s; %w",
		stranded[0].Key, stranded[0].Why, andMore(len(stranded)), manifest.NeedsRepair(f.cluster))
}

func andMore(all int) string {
	if all == 1 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", all-1)
}
