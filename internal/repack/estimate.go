package repack

import (
	"context"
	"errors"
	"slices"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/seekable"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// tryCompression makes the trial that a writer would, and returns about the share
// of an entry's bytes that would be left. That is 1 if the writer would not compress it.
func tryCompression(ctx context.Context, r *rewrite.Rewriter, e manifest.Entry) (share float64, err error) {
	log := entry.NewLog(r.Partition, e, r.Keyring)
	defer func() {
		if _, damaged := errors.AsType[*segment.DamageError](err); damaged {
			err = log.Stored.Damaged(err)
		}
	}()
	stream, err := log.Stream(ctx)
	if err != nil {
		return 1, err
	}
	defer stream.Close()
	stream.Limit, stream.Index = e.End, nil
	batches, err := entry.Scan(stream.File, e.Range)
	if err != nil {
		return 1, err
	}
	c, err := seekable.Sample(batches.Scanner, batches.Limit())
	if err != nil || batches.MostlyCompressed() || !c.Shrinks() {
		return 1, err
	}
	share = 0.9 // The sample has shrunk at least so far.
	c.OnFrame = func(saved int) error {
		share = min(share, 1-float64(saved)/float64(batches.Yielded()))
		return nil
	}
	_, err = c.Read(make([]byte, 1))
	return share, err
}

// estimate returns about what one entry would take in place of parts. Of those that are not compressed, a share is left.
func estimate(encoding entry.Encoding, share float64, parts ...manifest.Entry) Size {
	const usualHeader = 400
	size := Size{Entries: 1, Objects: 3}
	for _, e := range parts {
		log := int64(share * float64(e.Log.Size))
		if e.Compressed() && e.Stored.Stem == "" {
			log = e.Stored.Size - e.Stored.Header.Size
		}
		size.Bytes += log + e.Index.Size + e.TimeIndex.Size + e.Txn.Size + e.Batches.Size
	}
	if slices.ContainsFunc(parts, func(e manifest.Entry) bool { return e.Txn.Size > 0 }) {
		size.Objects++
	}
	if !encoding.EncryptTo.IsZero() {
		size.Objects, size.Bytes = size.Objects+1, keys.EncryptedSize(usualHeader, size.Bytes)
	}
	return size
}

// checkKey reads only the header of an encrypted entry.
func checkKey(ctx context.Context, r *rewrite.Rewriter, e manifest.Entry) error {
	if !e.Encrypted() {
		return nil
	}
	return entry.NewLog(r.Partition, e, r.Keyring).CheckKey(ctx)
}

// preview stands in for [step.merge] in a dry run, and returns the offsets that would be merged.
func (s *step) preview(ctx context.Context) (merged []manifest.Range, _ error) {
	r, encoding := s.merger.Rewriter, s.merger.Encoding
	shares, unreadable := make([]float64, len(s.runs)), make([][]Unreadable, len(s.runs))
	err := forEach(ctx, len(s.runs), parallelEntries, func(ctx context.Context, i int) (err error) {
		tried := !encoding.Compress && !slices.ContainsFunc(s.runs[i].parts, manifest.Entry.Compressed)
		shares[i] = 1
		unreadable[i], err = s.findUnreadable(ctx, s.runs[i], func(e manifest.Entry) (err error) {
			if tried || e.Compressed() {
				return checkKey(ctx, r, e)
			}
			tried = true
			shares[i], err = tryCompression(ctx, r, e)
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, run := range s.runs {
		if s.skipUnreadable(run, unreadable[i]); len(unreadable[i]) == 0 {
			s.done.Add(Change{sizeOf(run.parts...), estimate(encoding, shares[i], run.parts...)})
			merged = append(merged, run.offsets())
		}
	}
	return merged, nil
}
