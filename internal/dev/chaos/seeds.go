package chaos

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// parseSeeds reads numbers and ranges, such as "3, 7 10-12".
func parseSeeds(text string) (seeds []uint64, _ error) {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("SEEDS has %q, which is neither a number nor a range such as 1-10", word)
		}
		for seed := first; seed <= last; seed++ {
			if slices.Contains(seeds, seed) {
				return nil, fmt.Errorf("SEEDS has %d twice", seed)
			}
			seeds = append(seeds, seed)
		}
	}
	if len(seeds) == 0 {
		return nil, fmt.Errorf("SEEDS is %q, which names no seed", text)
	}
	return seeds, nil
}
