package status

import "fmt"

// barWidth is the width of a bar's coordinates, and minWidth that of its narrowest stretch:
// one lost offset in a billion must still show, as must an hour on the broker beside years.
const barWidth, minWidth = 1000, 20

// stretch is one rectangle of a bar. The archive is the upper lane, and the broker the lower.
type stretch struct {
	Kind, Title string
	X, Width    float64
	Lane        int
}

// bar draws a partition's offsets to scale, from the oldest that either tier has to the newest.
func bar(p Partition) []stretch {
	low, high := p.LogStart, p.HighWatermark
	if p.ArchiveStart >= 0 {
		low, high = min(low, p.ArchiveStart), max(high, p.ArchiveEnd)
	}
	var stretches []stretch
	add := func(kind, title string, lane int, first, end int64) {
		if first, end = max(first, low), min(end, high); first >= end {
			return
		}
		scale := barWidth / float64(high-low)
		width := max(float64(end-first)*scale, minWidth)
		stretches = append(stretches, stretch{
			Kind: kind, Title: fmt.Sprintf("%s [%d, %d)", title, first, end), Lane: lane,
			X: min(float64(first-low)*scale, barWidth-width), Width: width,
		})
	}
	add("broker", "on the broker", 1, p.LogStart, p.HighWatermark)
	if p.ArchiveStart >= 0 {
		add("archived", "archived", 0, p.ArchiveStart, p.ArchiveEnd)
		add("waiting", "not yet archived", 0, p.ArchiveEnd, p.HighWatermark)
	}
	for _, gap := range p.Gaps {
		add("gap", "gap", 0, gap[0], gap[1])
	}
	return stretches
}
