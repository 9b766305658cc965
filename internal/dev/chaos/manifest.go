package chaos

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sediment-kafka/sediment/store"
)

const manifestName = "manifest.json"

// storedManifest spells out docs/format.md by itself, so that it shares no mistake with the product.
type storedManifest struct {
	Floor, End int64
	Open       []storedTransaction `json:"open_transactions"`
	Pages      []storedPage
	Entries    []storedEntry
	Diverged   []storedDivergence
}

type storedTransaction struct {
	First     int64
	Abandoned bool
}

type storedPage struct {
	Name       string
	First, End int64
	Gaps       int
}

type storedEntry struct {
	First  int64
	Kind   string
	Stem   string
	Merges int
	// Stored has a stem if the entry has only the first part of another's object.
	Stored struct{ Stem string }
}

type storedDivergence struct {
	Offset int64
	Pages  []storedPage
}

func readManifest(ctx context.Context, bucket store.Store, key string) (m storedManifest, _ error) {
	data, _, err := bucket.Get(ctx, key)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		return m, fmt.Errorf("read %s: %w", key, err)
	}
	return m, nil
}

func (m storedManifest) stableOffset() int64 {
	stable := m.End
	for _, open := range m.Open {
		if !open.Abandoned {
			stable = min(stable, open.First)
		}
	}
	return stable
}

// firstGap returns the first offset that was neither archived nor removed on purpose.
// For a gap inside a page, it returns the page's first offset.
func (m storedManifest) firstGap() (offset int64, found bool) {
	start := m.End
	if len(m.Pages) > 0 {
		start = m.Pages[0].First
	} else if len(m.Entries) > 0 {
		start = m.Entries[0].First
	}
	if start > m.Floor {
		return m.Floor, true
	}
	for _, page := range m.Pages {
		if page.Gaps > 0 {
			return page.First, true
		}
	}
	for _, e := range m.Entries {
		if e.Kind == "gap" {
			return e.First, true
		}
	}
	return 0, false
}

func (d storedDivergence) end() (end int64) {
	for _, page := range d.Pages {
		end = max(end, page.End)
	}
	return end
}
