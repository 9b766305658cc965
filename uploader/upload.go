package uploader

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// addition is an entry whose objects are in the store, and not yet committed.
type addition struct {
	manifest.Entry
	transactions manifest.Transactions
	// markers counts the offsets that have a transaction's marker, and so no record.
	markers int64
}

// copied is what became of a piece.
type copied struct {
	piece
	additions []addition
	// damage is what ended the piece early. The additions are the sound part before it.
	damage error
	err    error

	onEnd func()
}

// copyPiece uploads a piece. Offsets that it leaves unaccounted for become a
// gap when a later entry is committed. onEnd is called when an object has been read.
func (p *pass) copyPiece(ctx context.Context, what piece, onEnd func()) (result copied) {
	result.piece, result.onEnd = what, onEnd
	result.err = contained(func() error {
		file, err := what.segment.Open()
		if err != nil {
			return err
		}
		defer file.Close()
		source := describe(what.segment, file)
		source.EpochLimit = p.leaderEpoch + 1
		err = p.copyRange(ctx, source, what.Range, &result)
		// Damage shows only when the upload is under way, so the sound part goes again.
		for rest := what.Range; asDamage(err) != nil; {
			result.damage = fmt.Errorf("%s: %w", what.segment.Path(), err)
			if n := len(result.additions); n > 0 {
				rest.First = result.additions[n-1].End
			}
			rest.End = min(asDamage(err).Offset, rest.End-1)
			err = p.copyRange(ctx, source, rest, &result)
		}
		for i, a := range result.additions {
			if a.Kind == manifest.Data && a.MaxTimestamp == segment.None {
				result.additions[i].Modified = file.Modified.UTC()
			}
		}
		return err
	})
	return result
}

func (p *pass) copyRange(ctx context.Context, source segment.File, r manifest.Range, result *copied) error {
	empty := func(end int64) {
		result.additions = append(result.additions, addition{Entry: manifest.Entry{Range: manifest.Range{First: r.First, End: end}, Kind: manifest.Empty}})
	}
	for r.Len() > 0 {
		added, stop, err := p.uploadTelling(ctx, source, r, result.onEnd)
		if err != nil {
			return err
		}
		if added != nil {
			if added.First > r.First {
				empty(added.First)
			}
			result.additions, r.First = append(result.additions, *added), added.End
		}
		if stop == segment.AtCapacity {
			continue
		}
		if r.Len() == 0 || result.segment.Next == 0 || result.damage != nil {
			return nil
		}
		// Offsets missing inside a rolled segment were compacted away. Those
		// missing after its last batch were only if the topic is compacted.
		compacted := stop == segment.AtBound
		if stop == segment.AtEndOfFile {
			compacted, err = p.compacted(ctx)
		}
		if compacted {
			empty(r.End)
		}
		return err
	}
	return nil
}

// errInsideBatch means that the archive and the log differ in where batches end.
var errInsideBatch = errors.New("the archive is not a copy of this log")

// upload stores the batches of r as one entry. It returns nil if there are none.
func (p *pass) upload(ctx context.Context, source segment.File, r manifest.Range) (*addition, segment.Stop, error) {
	return p.uploadTelling(ctx, source, r, func() {})
}

func (p *pass) uploadTelling(ctx context.Context, source segment.File, r manifest.Range, onEnd func()) (*addition, segment.Stop, error) {
	var recorder manifest.TransactionRecorder
	scanner, err := source.Scan(r.First, r.End, &recorder)
	if err != nil {
		return nil, 0, err
	}
	if scanner.Limit() == 0 {
		_, stop := scanner.Result()
		return nil, stop, nil
	}
	// Only the floor can fall inside a batch, and it then hides the batch's start.
	if scanner.First() < r.First && r.First != p.planned.Floor {
		return nil, 0, fmt.Errorf("%w: it ends at offset %d, inside a batch that starts at %d", errInsideBatch, r.First, scanner.First())
	}
	stem := layout.Stem(scanner.First(), p.planned.Generation, rand.Uint64())
	key := p.place.Key(stem + layout.LogSuffix)
	body := &metered{ctx: ctx, source: scanner, quota: p.quota, key: p.place.Key(""), onRead: p.onRead, onEnd: onEnd}
	if err := p.place.Store().Put(ctx, key, body, scanner.Limit()); err != nil {
		if damage := asDamage(err); damage != nil {
			return nil, 0, damage
		}
		return nil, 0, staleIfAborted(fmt.Errorf("upload %s: %w", key, err))
	}
	summary, stop := scanner.Result()
	added, err := p.uploadIndexes(ctx, stem, summary, &recorder)
	return added, stop, staleIfAborted(err)
}

// staleIfAborted has the caller plan again after an abort. A sweep raises the
// generation before it aborts, so no upload of this plan could be committed.
func staleIfAborted(err error) error {
	if errors.Is(err, store.ErrAborted) {
		return fmt.Errorf("%w: %w", manifest.ErrStale, err)
	}
	return err
}

func (p *pass) uploadIndexes(ctx context.Context, stem string, s segment.Summary, recorder *manifest.TransactionRecorder) (*addition, error) {
	t := recorder.Transactions()
	described, indexes, err := entry.Describe(stem, s, t)
	if err != nil {
		return nil, err
	}
	described.Uploaded = p.stamp()
	uploads, ctx := errgroup.WithContext(ctx)
	for name, data := range indexes {
		uploads.Go(func() error { return contained(func() error { return p.place.PutObject(ctx, name, data) }) })
	}
	return &addition{described, t, recorder.Markers()}, uploads.Wait()
}
