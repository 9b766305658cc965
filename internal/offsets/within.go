package offsets

import "github.com/sediment-kafka/sediment/manifest"

// Within returns what lies within a limit of each range.
func Within(ranges []manifest.Range, limit manifest.Range) (parts []manifest.Range) {
	for _, r := range ranges {
		if part := r.Intersect(limit); part.Len() > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}
