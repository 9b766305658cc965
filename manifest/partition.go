package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// Partition reads and writes one partition of an archive. It keeps no state,
// and is safe for concurrent use.
type Partition struct {
	layout.Partition
	store   store.Store
	cluster string
	dir     string
	paging  paging
	// format is the archive's. A manifest takes it at its next commit.
	format int
}

// Key returns the store's key for one of the partition's objects. Key("") is
// the prefix of them all.
func (p *Partition) Key(name string) string { return p.dir + name }

// Cluster returns the name of the archive that has the partition.
func (p *Partition) Cluster() string { return p.cluster }

// Store returns the store that has the partition.
func (p *Partition) Store() store.Store { return p.store }

// Load reads the manifest. The error is [store.ErrNotFound] if there is none.
func (p *Partition) Load(ctx context.Context) (*Manifest, error) {
	m, version, err := inArchive(manifestCodec, p.cluster).Load(ctx, p.store, p.Key(layout.ManifestName))
	if err != nil {
		return nil, err
	}
	m.version = version
	return &m, nil
}

// maxRereads bounds how often Reread follows a manifest that keeps changing.
const maxRereads = 5

// Reread calls read with m. A commit can delete what an earlier manifest named, so
// after [store.ErrNotFound] it calls read again with the manifest as it is now.
// lost reports that the manifest has not changed: the object that it names is gone.
func (p *Partition) Reread(ctx context.Context, m *Manifest, read func(*Manifest) error) (lost bool, _ error) {
	for attempt := 0; ; attempt++ {
		readErr := read(m)
		if !errors.Is(readErr, store.ErrNotFound) || attempt == maxRereads {
			return false, readErr
		}
		later, err := p.Load(ctx)
		if err != nil {
			return false, err
		}
		if later.Revision == m.Revision {
			return true, readErr
		}
		m = later
	}
}

// save commits m in place of the expected version, and gives m its own.
func (p *Partition) save(ctx context.Context, m *Manifest, expected store.Version) (err error) {
	m.version, err = manifestCodec.Save(ctx, p.store, p.Key(layout.ManifestName), m, expected)
	return err
}

// Create commits an empty manifest, which answers for the offsets from start
// on. If there is a manifest already, Create returns that. It refuses, with
// [ErrNeedsRepair], to start a new one over the objects of a manifest that is lost.
func (p *Partition) Create(ctx context.Context, start int64) (m *Manifest, err error) {
	return p.create(ctx, Manifest{header: header{p.format}, End: start})
}

func (p *Partition) create(ctx context.Context, m Manifest) (*Manifest, error) {
	if err := p.CheckAbsence(ctx); err != nil {
		return nil, err
	}
	m.Revision, m.Generation, m.LeaderEpoch, m.EndEpoch = 1, 1, NoEpoch, NoEpoch
	err := p.save(ctx, &m, store.Absent)
	if errors.Is(err, store.ErrConflict) {
		return p.Load(ctx)
	}
	if err != nil {
		return nil, err
	}
	return &m, nil
}

// Entries yields, in order, the entries of m that end after offset from. It
// reads each page when it gets there, and stops at the first error.
func (p *Partition) Entries(ctx context.Context, m *Manifest, from int64) iter.Seq2[Entry, error] {
	return p.entries(ctx, m, from, func(Page) bool { return true })
}

// Gaps returns the gaps of m that end after offset from. It reads only the pages that have one.
func (p *Partition) Gaps(ctx context.Context, m *Manifest, from int64) ([]Range, error) {
	var gaps []Range
	for e, err := range p.entries(ctx, m, from, func(page Page) bool { return page.Gaps > 0 }) {
		switch n := len(gaps); {
		case err != nil:
			return nil, err
		case e.Kind != Gap:
		case n > 0 && gaps[n-1].End == e.First: // it goes on from the page before
			gaps[n-1].End = e.End
		default:
			gaps = append(gaps, e.Range)
		}
	}
	return gaps, nil
}

func (p *Partition) entries(ctx context.Context, m *Manifest, from int64, wanted func(Page) bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for _, r := range runsOf(m) {
			if r.stored() && r.page.End > from && wanted(r.page) {
				var err error
				if r.entries, err = p.ReadPage(ctx, r.page); err != nil {
					yield(Entry{}, err)
					return
				}
			}
			for _, e := range r.entries {
				if e.End > from && !yield(e, nil) {
					return
				}
			}
		}
	}
}

// PutObject stores a small object of the partition.
func (p *Partition) PutObject(ctx context.Context, name string, data []byte) error {
	if err := p.store.Put(ctx, p.Key(name), bytes.NewReader(data), int64(len(data))); err != nil {
		return fmt.Errorf("upload %s: %w", p.Key(name), err)
	}
	return nil
}

// readObject decodes an immutable object, and checks that it is the one described.
func readObject[R any](ctx context.Context, p *Partition, codec versioned.Codec[R], name string, want Object) (r R, _ error) {
	codec, key := inArchive(codec, p.cluster), p.Key(name)
	data, _, err := p.store.Get(ctx, key)
	if err != nil {
		return r, fmt.Errorf("read %s: %w", key, err)
	}
	// The checksum comes first, or a flipped bit could pass for a newer format.
	if Describe(data) != want {
		return r, codec.Damaged(key, errors.New("its size or checksum is not the recorded one"))
	}
	return codec.Decode(key, data)
}
