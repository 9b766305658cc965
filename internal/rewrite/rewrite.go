// Package rewrite puts new entries in place of old ones: it merges them, stores them in another encoding,
// or takes records out of them. The old ones may be the only copy, so it checks each as it reads it, and
// reads each new one back before the commit. Packages repack and erase decide what to rewrite.
package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// Rewriter rewrites the entries of one partition. It is safe for concurrent use.
type Rewriter struct {
	Archive   *manifest.Archive
	Topic     manifest.Topic
	Partition *manifest.Partition
	// Keyring opens encrypted entries. It may be nil.
	Keyring   *keys.Keyring
	Encrypter *keys.Encrypter
	// Decoder is needed to take records out.
	Decoder *segment.Decoder
	// Quota, if set, limits the rate of writing.
	Quota *quota.Quota
	// OnProgress, if set, is told of each further count of bytes that are written.
	OnProgress func(bytes int64)
}

// Part is an entry that is to be rewritten, and what is to be taken out of it.
type Part struct {
	manifest.Entry
	// Cleaned is what that leaves.
	Cleaned segment.Cleaned
	cleaner segment.Cleaner
}

// Whole returns a part that keeps all of an entry, which may be an empty range.
func Whole(e manifest.Entry) Part {
	return Part{Entry: e, Cleaned: segment.Cleaned{First: e.First, Size: e.Log.Size}}
}

// Search reads and checks a data entry, and returns the part that lacks what filter
// drops, and what lies below floor. filter may be nil. It writes nothing.
func (r *Rewriter) Search(ctx context.Context, e manifest.Entry, filter segment.Filter, floor int64) (Part, error) {
	part := Part{Entry: e, cleaner: segment.Cleaner{Decoder: r.Decoder, Filter: filter, Floor: floor}}
	log := entry.NewLog(r.Partition, e, r.Keyring)
	checked, err := log.OpenChecked(ctx)
	if err != nil {
		return part, err
	}
	defer checked.Close()
	part.Cleaned, err = part.cleaner.Measure(ctx, checked, e.First)
	if errors.Is(err, segment.ErrMalformed) {
		err = log.Stored.Damaged(err)
	}
	return part, err
}

// first returns where what is left of the part starts.
func (p Part) first() int64 { return max(p.First, min(p.Cleaned.First, p.cleaner.Floor)) }

// Replacement is a new entry that has passed its checks, and that no manifest names yet.
type Replacement struct {
	Old []manifest.Entry
	New manifest.Entry
	// Diverged is for the caller to set, if the one old entry is a diverged one.
	Diverged bool
}

// Write stores parts as one entry of a manifest's generation. They follow each other, the first and
// the last have data, and only the first may lose offsets to the floor.
func (r *Rewriter) Write(ctx context.Context, generation int64, encoding entry.Encoding, parts ...Part) (Replacement, error) {
	want := expect(parts)
	if want.Len() > math.MaxInt32 || want.Log.Size > math.MaxInt32 {
		return Replacement{}, fmt.Errorf("offsets [%d, %d) would take %d bytes, which is more than one entry can have",
			want.First, want.End, want.Log.Size)
	}
	source := &segment.Replay{Open: func() (io.ReadCloser, error) { return &partsReader{ctx: ctx, rewriter: r, left: parts}, nil }}
	defer source.Close()
	batches, err := entry.Scan(segment.File{Data: source, Size: want.Log.Size, Base: want.First, Limit: want.End}, want.Range)
	if err != nil {
		return Replacement{}, err
	}
	batches.LastEpoch = new(parts[len(parts)-1].LastEpoch())
	writer := entry.Writer{
		Partition: r.Partition, Generation: generation, Encoding: encoding, Encrypter: r.Encrypter,
		Opener: new(keys.Keyring), Quota: r.Quota, OnProgress: r.OnProgress,
		Copy: !parts[0].Uploaded.IsZero(), // An object that no manifest names has no such time, and is not the archive's own.
	}
	written, err := writer.Write(ctx, batches)
	if err != nil {
		return Replacement{}, err
	}
	replacement := Replacement{New: inherit(written.Entry, parts)}
	for _, part := range parts {
		replacement.Old = append(replacement.Old, part.Entry)
	}
	if err = cmp.Or(source.CheckEnd(want.Log.Size), compare(written.Entry, want)); err == nil {
		err = errors.Join(entry.Verify(ctx, r.Partition, replacement.New, writer.Opener)...)
	}
	if err != nil {
		r.delete(ctx, written.Entry) // No commit has been tried, so nothing can name it.
		return Replacement{}, fmt.Errorf("the new copy of offsets [%d, %d) has failed its check, so the old one stays: %w",
			want.First, want.End, err)
	}
	return replacement, nil
}

// partsReader reads one part after another, each checked and cleaned.
type partsReader struct {
	ctx      context.Context
	rewriter *Rewriter
	left     []Part
	checked  io.ReadCloser
	cleaned  io.Reader
}

func (r *partsReader) Read(p []byte) (int, error) {
	for len(r.left) > 0 {
		if r.checked == nil && r.left[0].Kind == manifest.Data {
			if err := r.open(r.left[0]); err != nil {
				return 0, err
			}
		}
		if r.checked != nil {
			if n, err := r.cleaned.Read(p); !errors.Is(err, io.EOF) {
				return n, err
			}
		}
		_ = r.Close()
		r.left = r.left[1:]
	}
	return 0, io.EOF
}

func (r *partsReader) open(part Part) (err error) {
	r.checked, err = entry.NewLog(r.rewriter.Partition, part.Entry, r.rewriter.Keyring).OpenChecked(r.ctx)
	r.cleaned = r.checked
	if err == nil && part.Cleaned.Changed() {
		r.cleaned = part.cleaner.Reader(r.ctx, r.checked, part.First)
	}
	return err
}

func (r *partsReader) Close() (err error) {
	if r.checked != nil {
		err = r.checked.Close()
	}
	r.checked = nil
	return err
}
