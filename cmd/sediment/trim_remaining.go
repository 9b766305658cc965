package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// searchedBytes is how much of a partition is searched for older records with
	// no sign that it has any. The rest of an archive can be terabytes.
	searchedBytes = 32 << 20
	// listedRanges bounds the output, and the memory, where timestamps are thoroughly mixed.
	listedRanges = 100
)

// offsetSet is offsets that were added in rising order.
type offsetSet struct {
	// listed has the first ranges. end is where the last one ends, listed or not.
	listed     []manifest.Range
	count, end int64
}

func (s *offsetSet) add(r manifest.Range) {
	switch n := len(s.listed); {
	case n > 0 && s.listed[n-1].End == r.First:
		s.listed[n-1].End = r.End
	case n < listedRanges:
		s.listed = append(s.listed, r)
	}
	s.count, s.end = s.count+r.Len(), r.End
}

func (s *offsetSet) String() string {
	var parts []string
	unlisted := s.count
	for _, r := range s.listed {
		parts, unlisted = append(parts, span(r)), unlisted-r.Len()
	}
	if unlisted > 0 {
		parts = append(parts, fmt.Sprintf("and %d more below %d", unlisted, s.end))
	}
	return strings.Join(parts, " ")
}

// remainingSearch names the records of one partition that a trim by time leaves
// although they are older, because only a prefix, or a whole divergence, can go.
type remainingSearch struct {
	reader *archive.Reader
	place  *manifest.Partition
	trim   retention.Trim
	out    io.Writer
	// budget is how many more bytes it reads of entries that show no older record.
	budget int64
}

// remainingRecords is what a search found in the history, or in one divergence.
type remainingRecords struct {
	older, unsearched offsetSet
	unsearchedBytes   int64
}

func (s *remainingSearch) run(ctx context.Context, dryRun bool) error {
	m, err := s.place.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	start, diverged := m.Start(), m.Diverged
	if dryRun {
		if start, diverged, err = s.trim.Leaves(ctx, s.place, m); err != nil {
			return err
		}
	}
	if !s.trim.OnlyDiverged {
		if err := s.searchHistory(ctx, m, start); err != nil {
			return err
		}
	}
	for _, d := range diverged {
		if err := s.searchDivergence(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

func (s *remainingSearch) searchHistory(ctx context.Context, m *manifest.Manifest, start int64) error {
	var found remainingRecords
	for e, err := range s.place.Entries(ctx, m, start) {
		if err != nil {
			return err
		}
		if err := s.searchEntry(ctx, e, start, &found); err != nil {
			return err
		}
	}
	s.print(found, "offsets", fmt.Sprint("--before-offset ", found.older.end))
	return nil
}

func (s *remainingSearch) searchDivergence(ctx context.Context, d manifest.Divergence) error {
	var found remainingRecords
	for _, page := range d.Pages {
		entries, err := s.place.ReadPage(ctx, page)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := s.searchEntry(ctx, e, d.Offset, &found); err != nil {
				return err
			}
		}
	}
	s.print(found, "diverged offsets", fmt.Sprint("--diverged --before-offset ", d.Range().End))
	return nil
}

func (s *remainingSearch) searchEntry(ctx context.Context, e manifest.Entry, from int64, found *remainingRecords) error {
	if e.Kind != manifest.Data || e.MaxTimestamp < 0 {
		return nil
	}
	if e.FirstTimestamp >= s.trim.Timestamp() {
		if e.Log.Size > s.budget {
			found.unsearched.add(manifest.Range{First: max(e.First, from), End: e.End})
			found.unsearchedBytes += e.Log.Size
			return nil
		}
		s.budget -= e.Log.Size
	}
	for offset, err := range s.reader.OlderOffsets(ctx, s.place, e, from, s.trim.Timestamp()) {
		if err != nil {
			return err
		}
		found.older.add(manifest.Range{First: offset, End: offset + 1})
	}
	return nil
}

func (s *remainingSearch) print(found remainingRecords, kind, flags string) {
	partition := s.place.Partition
	if found.older.count > 0 {
		fmt.Fprintf(s.out, "%s: %s before %s cannot go without newer ones: %s %s. To remove both, use --partition %d %s.\n",
			partition, count(found.older.count, "record"), date(s.trim.BeforeTime), kind, &found.older, partition.Index, flags)
	}
	if found.unsearched.count > 0 {
		fmt.Fprintf(s.out, "%s: %s %s, %s, were not searched for older records that are out of order; --search-all reads them.\n",
			partition, kind, &found.unsearched, size(found.unsearchedBytes))
	}
}
