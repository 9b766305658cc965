package manifest

import (
	"context"
	"slices"
)

// run is a stretch of an edit's entries: a stored page, or entries that the
// commit will write. The last run is always of the second sort, and is the only
// one that can be empty.
type run struct {
	page    Page    // zero if the run is not stored
	entries []Entry // nil until a stored page is read
}

func (r run) stored() bool { return r.page.Name != "" }

func runsOf(m *Manifest) []run {
	runs := make([]run, 0, len(m.Pages)+1)
	for _, page := range m.Pages {
		runs = append(runs, run{page: page})
	}
	return append(runs, run{entries: m.Entries})
}

func (e *Edit) spanOfRun(i int) Range {
	switch r := e.runs[i]; {
	case r.stored():
		return r.page.Range
	case len(r.entries) > 0:
		return spanOf(r.entries)
	}
	return Range{e.next.End, e.next.End}
}

func (e *Edit) span() Range { return Range{e.spanOfRun(0).First, e.next.End} }

// runsIn returns the first and last run that r meets, or the run nearest to it.
func (e *Edit) runsIn(r Range) (first, last int) {
	for first < len(e.runs)-1 && e.spanOfRun(first).End <= r.First {
		first++
	}
	for last = first; last < len(e.runs)-1 && e.spanOfRun(last).End < r.End; {
		last++
	}
	return first, last
}

func (e *Edit) load(ctx context.Context, first, last int) (entries []Entry, err error) {
	for i := first; i <= last; i++ {
		r := &e.runs[i]
		if r.stored() && r.entries == nil {
			if r.entries, err = e.partition.ReadPage(ctx, r.page); err != nil {
				return nil, err
			}
		}
		entries = append(entries, r.entries...)
	}
	return entries, nil
}

// entriesIn returns the entries that have an offset of r.
func (e *Edit) entriesIn(ctx context.Context, r Range) ([]Entry, error) {
	if r.Intersect(e.span()).Len() == 0 {
		return nil, nil
	}
	first, last := e.runsIn(r)
	entries, err := e.load(ctx, first, last)
	return slices.DeleteFunc(entries, func(entry Entry) bool { return entry.Intersect(r).Len() == 0 }), err
}

// rewrite replaces the runs that r meets with what rule makes of their entries.
func (e *Edit) rewrite(ctx context.Context, r Range, rule func([]Entry) ([]Entry, error)) error {
	first, last := e.runsIn(r)
	entries, err := e.load(ctx, first, last)
	if err != nil {
		return err
	}
	if entries, err = rule(entries); err != nil {
		return err
	}
	for _, old := range e.runs[first : last+1] {
		if old.stored() {
			e.obsolete = append(e.obsolete, old.page.Name)
		}
	}
	var replacement []run
	if len(entries) > 0 || last == len(e.runs)-1 {
		replacement = []run{{entries: entries}}
	}
	e.runs, e.changed = slices.Replace(e.runs, first, last+1, replacement...), true
	return nil
}

// spillInline moves the older of too many inline entries into the last page.
func (e *Edit) spillInline(ctx context.Context) error {
	tail := len(e.runs) - 1
	entries := e.runs[tail].entries
	if len(entries) <= e.partition.paging.inline {
		return nil
	}
	split := len(entries) - e.partition.paging.keep
	e.runs = append(e.runs[:tail], run{entries: entries[:split]}, run{entries: entries[split:]})
	older := spanOf(entries[:split])
	older.First-- // reaches into the page before
	return e.rewrite(ctx, older, func(entries []Entry) ([]Entry, error) { return entries, nil })
}
