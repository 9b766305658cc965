package rewrite

import (
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
)

// unknown stands for a count of records that only the new entry can tell.
const unknown = -1

// expect works out from the old entries what the new one must say.
func expect(parts []Part) manifest.Entry {
	want := manifest.Entry{Range: manifest.Range{First: parts[0].first(), End: parts[len(parts)-1].End}}
	counted := true
	for _, part := range parts {
		want.Log.Size += part.Cleaned.Size
		want.Records += part.Records - part.Cleaned.Dropped
		// An old compressed message counts as the offsets since the batch before it, holes included.
		mayBeLegacy := part.Kind == manifest.Data && (len(part.Epochs) == 0 || part.Epochs[0].First > part.First)
		counted = counted && !mayBeLegacy && !part.Cleaned.Trimmed
		for _, epoch := range part.Epochs {
			if len(want.Epochs) == 0 || want.LastEpoch() != epoch.Epoch {
				want.Epochs = append(want.Epochs, epoch)
			}
		}
	}
	if !counted {
		want.Records = unknown
	}
	return want
}

func compare(got, want manifest.Entry) error {
	sameEpochs := slices.Equal(above(got.Epochs, want.First), above(want.Epochs, want.First))
	switch {
	case got.Range != want.Range || got.Log.Size != want.Log.Size:
		return fmt.Errorf("it has offsets [%d, %d) in %d bytes, instead of %d bytes", got.First, got.End, got.Log.Size, want.Log.Size)
	case want.Records != unknown && (got.Records != want.Records || !sameEpochs):
		return fmt.Errorf("it has %d records of the leader epochs %v, instead of %d of %v", got.Records, got.Epochs, want.Records, want.Epochs)
	}
	return nil
}

func above(epochs []manifest.Epoch, offset int64) []manifest.Epoch {
	return slices.DeleteFunc(slices.Clone(epochs), func(e manifest.Epoch) bool { return e.First <= offset })
}

// inherit gives a new entry what its bytes cannot tell. It is as young as its newest part.
func inherit(e manifest.Entry, parts []Part) manifest.Entry {
	for _, part := range parts {
		e.Uploaded, e.Erased = times.Later(e.Uploaded, part.Uploaded), e.Erased+part.Erased+part.Cleaned.Dropped
		e.Merges = max(e.Merges, part.Merges)
		if e.MaxTimestamp < 0 { // It may have lost its last timestamp to an erasure.
			e.Modified = times.Later(e.Modified, part.Written().UTC())
		}
	}
	if len(parts) > 1 {
		e.Merges++
	}
	if e.Deletions = deletions(parts); e.Deletions == manifest.DeletionsKept && e.Records == e.Len() {
		e.Deletions = ""
	}
	return e
}

// deletions returns the parts' worst verdict. Only compaction loses tombstones, so holes that an erasure makes do not count.
func deletions(parts []Part) manifest.Deletions {
	const unjudged = ""
	bestFirst := []manifest.Deletions{manifest.DeletionsKept, manifest.DeletionsUnneeded, unjudged, manifest.DeletionsMissing}
	worst := 0
	for _, part := range parts {
		if part.Records != part.Len() {
			worst = max(worst, slices.Index(bestFirst, part.Deletions))
		}
	}
	return bestFirst[worst]
}
