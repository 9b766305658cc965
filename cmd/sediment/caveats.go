package main

import (
	"fmt"

	"github.com/sediment-kafka/sediment/manifest"
)

// caveatsJSON is what a reader should know of a partition, besides its gaps.
type caveatsJSON struct {
	StableOffset     *int64     `json:"stable_offset,omitempty"`
	MissingDeletions [][2]int64 `json:"missing_deletions,omitempty"`
}

// caveats spells the same for the end of a table's row.
func caveats(stable *int64, missingDeletions []manifest.Range) (text string) {
	if stable != nil {
		text += fmt.Sprintf("  open transaction: read_committed stops at %d", *stable)
	}
	if len(missingDeletions) > 0 {
		text += "  deletions may be missing: " + spans(missingDeletions)
	}
	return text
}
