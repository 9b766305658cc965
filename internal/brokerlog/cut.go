package brokerlog

import (
	"context"
	"iter"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/manifest"
)

// A broker does not say how many bytes lie between two offsets. So sizes are estimated from small fetches.

const (
	// maxEntryFactor is how many times its aim an entry can grow to where an estimate was wrong.
	maxEntryFactor = 4
	// estimateSamples is at how many offsets [Log.Estimate] looks.
	estimateSamples = 4
	// smallFraction of an entry is little enough to be guessed: a guess that is 64 times too low still makes one entry.
	smallFraction = 16
)

// sample is some batches in a row.
type sample struct {
	manifest.Range
	bytes int64
	// boundary is where the first of them ends. Even an old compressed message says that.
	boundary int64
}

// density is in bytes for each offset, and above 0.
func (s sample) density() float64 { return float64(max(s.bytes, 1)) / float64(max(s.Len(), 1)) }

// standsFor returns the size of r, and whether the sample has enough of r to go by it alone.
func (s sample) standsFor(r manifest.Range) (size int64, _ bool) {
	return int64(float64(s.bytes) / float64(max(s.Len(), 1)) * float64(r.Len())), s.Len() > r.Len()/16
}

// sample reads a little of r's start. That is more than a transaction's marker, which would mislead.
func (l *Log) sample(ctx context.Context, r manifest.Range) (sample, error) {
	r.First = max(r.First, l.position.LogStart)
	s := sample{Range: manifest.Range{First: r.First, End: r.First}, boundary: r.End}
	for s.End < r.End && s.bytes < min(minFetchBytes/2, l.reader.entryBytes/16) {
		p, err := l.probe(ctx, s.End)
		switch {
		case err != nil:
			return s, err
		case p.broken != nil: // the upload reports it
			s.bytes, s.End = s.bytes+p.bytes, min(max(p.End, s.End+1), r.End)
			return s, nil
		case p.bytes == 0:
			s.End = r.End
			return s, nil
		case s.bytes == 0:
			s.First, s.boundary = p.First, p.first.End
		}
		s.End = min(p.End, r.End)
		if p.first.First < r.End {
			s.bytes += int64(float64(p.bytes) * float64(s.End-p.First) / float64(p.Len()))
		}
	}
	if s.bytes > 0 && !l.mayBeCleaned() {
		l.reader.noteDensity(l.id.Topic, s.density())
	}
	return s, nil
}

// GuessSmall returns a range's size without a fetch, if the samples of its topic so far show
// it to be small. A sample is a whole batch at least, which may be all that the range has.
func (l *Log) GuessSmall(r manifest.Range) (bytes int64, small bool) {
	size := l.reader.density(l.id.Topic) * float64(r.Len())
	if size == 0 || size > float64(l.reader.entryBytes/smallFraction) {
		return 0, false
	}
	return int64(size), true
}

// Estimate returns about how many bytes a range has, and how many entries those make.
func (l *Log) Estimate(ctx context.Context, r manifest.Range) (bytes, entries int64, _ error) {
	var densities float64
	for i := range int64(estimateSamples) {
		s, err := l.sample(ctx, manifest.Range{First: r.First + r.Len()/estimateSamples*i, End: r.End})
		if err != nil {
			return 0, 0, err
		}
		if size, stands := s.standsFor(r); i == 0 && stands {
			return size, min(size, 1), nil
		}
		densities += s.density()
	}
	bytes = int64(densities / estimateSamples * float64(r.Len()))
	return bytes, max((bytes+l.reader.entryBytes/2)/l.reader.entryBytes, 1), nil
}

// Cut cuts planned ranges into those of about one entry each, as they are asked for. A range that ends at or
// before archiveStart is cut from its end, so that each touches what is there and an interruption leaves no gap.
func (l *Log) Cut(ctx context.Context, planned []ingest.SegmentRange, archiveStart int64) iter.Seq2[ingest.SegmentRange, error] {
	return func(yield func(ingest.SegmentRange, error) bool) {
		for _, whole := range planned {
			c := cutter{log: l, rest: whole.Range, backward: whole.End <= archiveStart}
			for c.rest.Len() > 0 {
				next := whole
				var err error
				next.Range, next.Segment.Size, err = c.next(ctx)
				next.Segment.Range = next.Range
				if !yield(next, err) || err != nil {
					return
				}
			}
		}
	}
}

// cutter cuts one range.
type cutter struct {
	log      *Log
	rest     manifest.Range
	backward bool
	// edge is the density where the last cut was made, or 0.
	edge float64
}

// next cuts a range off the rest, and returns it with its estimated size.
func (c *cutter) next(ctx context.Context) (manifest.Range, int64, error) {
	if c.edge == 0 {
		if size, small := c.log.GuessSmall(c.rest); small {
			return c.takeAll(), size, nil
		}
		s, err := c.sampleAt(ctx, 0)
		if err != nil {
			return manifest.Range{}, 0, err
		}
		if size, stands := s.standsFor(c.rest); stands && size <= c.log.reader.entryBytes {
			return c.takeAll(), size, nil
		}
		c.edge = s.density()
	}
	aim := float64(c.log.reader.entryBytes)
	offsets := min(aim/c.edge, float64(c.rest.Len()))
	for shrinks := true; ; {
		// What would be left may be too little for an entry. The very end then has too few batches for a sample.
		all, at := 1.5*offsets >= float64(c.rest.Len()), int64(offsets)
		if all {
			offsets, at = float64(c.rest.Len()), c.rest.Len()/2
		}
		far, err := c.sampleAt(ctx, at)
		if err != nil {
			return manifest.Range{}, 0, err
		}
		size := offsets * (c.edge + far.density()) / 2
		switch {
		case shrinks && size > 2*aim && offsets >= 2:
			offsets *= aim / size // under a half, so this ends
		case all, !c.backward && far.boundary >= c.rest.End:
			return c.takeAll(), int64(size), nil
		case far.boundary >= c.rest.End: // one batch, or a hole, reaches from there to the last cut
			offsets, shrinks = 2*max(offsets, 1), false
		default:
			c.edge = far.density()
			return c.takeAt(far.boundary), int64(size), nil
		}
	}
}

// sampleAt samples the rest at so many offsets from the side that is being cut.
func (c *cutter) sampleAt(ctx context.Context, offsets int64) (sample, error) {
	at := c.rest.First + offsets
	if c.backward {
		at = c.rest.End - 1 - offsets
	}
	return c.log.sample(ctx, manifest.Range{First: min(max(at, c.rest.First), c.rest.End-1), End: c.rest.End})
}

func (c *cutter) takeAll() (taken manifest.Range) {
	taken, c.rest = c.rest, manifest.Range{}
	return taken
}

func (c *cutter) takeAt(boundary int64) (taken manifest.Range) {
	taken = c.rest
	if c.backward {
		taken.First, c.rest.End = boundary, boundary
	} else {
		taken.End, c.rest.First = boundary, boundary
	}
	return taken
}
