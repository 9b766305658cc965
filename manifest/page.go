package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
)

// paging sets how entries are spread. Tests shrink it.
type paging struct {
	// A manifest with more than inline entries moves all but keep into pages.
	// Every commit writes the manifest, so both are small.
	inline, keep int
	// page is the most entries in a page. A fuller one is split in even parts.
	page int
}

var defaultPaging = paging{inline: 64, keep: 16, page: 1024}

// Totals adds up a run of entries.
type Totals struct {
	// Entries counts those with data, and Gaps the gaps. A gap that spans pages counts in each.
	Entries int64 `json:"entries"`
	Gaps    int64 `json:"gaps,omitzero"`
	// Bytes is the size of the records as Kafka had them.
	Bytes int64 `json:"bytes"`
	// Saved is how much less the .log objects take in the store. Encryption alone makes it negative.
	Saved   int64 `json:"saved_bytes,omitzero"`
	Records int64 `json:"records"`
	// MaxTimestamp is -1 where no entry has one.
	MaxTimestamp int64 `json:"max_timestamp"`
}

// StoredBytes returns the size of the .log objects in the store.
func (t Totals) StoredBytes() int64 { return t.Bytes - t.Saved }

func (t *Totals) add(other Totals) {
	t.Entries += other.Entries
	t.Gaps += other.Gaps
	t.Bytes += other.Bytes
	t.Saved += other.Saved
	t.Records += other.Records
	t.MaxTimestamp = max(t.MaxTimestamp, other.MaxTimestamp)
}

func total(entries []Entry) Totals {
	totals := Totals{MaxTimestamp: -1}
	for _, e := range entries {
		switch e.Kind {
		case Data:
			totals.add(Totals{
				Entries: 1, Bytes: e.Log.Size, Saved: e.Log.Size - e.StoredLog().Size,
				Records: e.Records, MaxTimestamp: e.MaxTimestamp,
			})
		case Gap:
			totals.Gaps++
		case Empty:
		}
	}
	return totals
}

// Page refers to an immutable object with a run of entries.
type Page struct {
	Name string `json:"name"`
	Object
	Range
	Totals
}

// checkPages returns where pages end, if they follow each other from first.
func checkPages(pages []Page, first int64) (end int64, err error) {
	for _, page := range pages {
		if _, ok := layout.Generation(page.Name); !ok || !strings.HasSuffix(page.Name, ".json") {
			return 0, fmt.Errorf("%q is not the name of a page", page.Name)
		}
		if page.First != first || page.Len() == 0 {
			return 0, fmt.Errorf("page [%d, %d) does not follow offset %d", page.First, page.End, first)
		}
		first = page.End
	}
	return first, nil
}

type pageBody struct {
	header
	Entries []Entry `json:"entries"`
}

func (b *pageBody) check() error {
	if len(b.Entries) == 0 {
		return errors.New("the page has no entries")
	}
	return cmp.Or(checkEntries(b.Entries, spanOf(b.Entries)), b.checkHolds(b.Entries))
}

// ReadPage returns the entries of a page. If the error is [store.ErrNotFound],
// a later commit may have replaced the page: load the manifest again.
func (p *Partition) ReadPage(ctx context.Context, page Page) ([]Entry, error) {
	body, err := readObject(ctx, p, pageCodec, page.Name, page.Object)
	if err != nil {
		return nil, err
	}
	if err := checkEntries(body.Entries, page.Range); err != nil {
		return nil, inArchive(pageCodec, p.cluster).Damaged(p.Key(page.Name), err)
	}
	return body.Entries, nil
}

// WritePages stores entries in as few pages as they fit in.
func (p *Partition) WritePages(ctx context.Context, entries []Entry, generation int64) ([]Page, error) {
	var pages []Page
	for left := (len(entries) + p.paging.page - 1) / p.paging.page; left > 0; left-- {
		part := entries[:len(entries)/left]
		entries = entries[len(part):]
		data, err := pageCodec.Encode(&pageBody{header{formatOf(part)}, part})
		if err != nil {
			return nil, err
		}
		page := Page{layout.PageName(generation, rand.Uint64()), Describe(data), spanOf(part), total(part)}
		if err := p.PutObject(ctx, page.Name, data); err != nil {
			return nil, err
		}
		pages = append(pages, page)
	}
	return pages, nil
}
