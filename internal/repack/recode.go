package repack

import (
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/manifest"
)

// recoder rewrites single entries that are not stored as today's settings ask.
type recoder struct {
	rewriter *rewrite.Rewriter
	encoding entry.Encoding
	manifest *manifest.Manifest
	// diverged means that the entries are only encrypted or re-keyed. They go soon enough otherwise.
	diverged bool
	dryRun   bool
}

// recoding is what is to be done to one entry.
type recoding struct {
	part rewrite.Part
	// required means that there is another reason than to save space by compression.
	required bool
	// share is as [tryCompression] returns it.
	share float64
}

func (c recoding) needed() bool { return c.required || c.share < 1 }

// mayNeed is false for an entry of which the manifest shows that nothing is to be done.
func (c recoder) mayNeed(e manifest.Entry) bool {
	return e.Kind == manifest.Data && (!c.encoding.EncryptTo.IsZero() || c.mayCompress(e) || c.hasHidden(e) || c.shares(e))
}

func (c recoder) mayCompress(e manifest.Entry) bool {
	return !c.diverged && c.encoding.Compress && !e.Compressed()
}

func (c recoder) hasHidden(e manifest.Entry) bool {
	return !c.diverged && e.First < c.manifest.RemovedBelow()
}

func (c recoder) shares(e manifest.Entry) bool { return !c.diverged && e.Stored.Stem != "" }

// decide reads as little of an entry as it can.
func (c recoder) decide(ctx context.Context, e manifest.Entry) (d recoding, err error) {
	r, wanted := c.rewriter, c.encoding.EncryptTo.Names()
	d = recoding{part: rewrite.Whole(e), required: c.shares(e) || len(wanted) > 0 && !e.Encrypted(), share: 1}
	if !d.required && len(wanted) > 0 {
		label, err := entry.NewLog(r.Partition, e, nil).Label(ctx)
		if err != nil {
			return d, err
		}
		d.required = !slices.Equal(slices.Sorted(slices.Values(label.Recipients)), slices.Sorted(slices.Values(wanted)))
	}
	if c.hasHidden(e) {
		if d.part, err = r.Search(ctx, e, nil, c.manifest.RemovedBelow()); err != nil {
			return d, err
		}
		d.required = d.required || d.part.Cleaned.Changed()
	}
	switch {
	case c.mayCompress(e) && (c.dryRun || !d.required):
		d.share, err = tryCompression(ctx, r, e)
	case c.dryRun && d.required:
		err = checkKey(ctx, r, e)
	}
	return d, err
}

// recoded is the outcome for one entry. It is zero if nothing was to be done.
type recoded struct {
	written rewrite.Replacement
	// planned is for a dry run.
	planned    Change
	unreadable error
}

// recode calls beforeWrite once it knows that it has something to write.
func (c recoder) recode(ctx context.Context, e manifest.Entry, beforeWrite func() error) (recoded, error) {
	outcome, err := c.try(ctx, e, beforeWrite)
	if isUnreadable(err) {
		return recoded{unreadable: err}, checkCurrent(ctx, c.rewriter, c.manifest, e, err)
	}
	return outcome, err
}

func (c recoder) try(ctx context.Context, e manifest.Entry, beforeWrite func() error) (recoded, error) {
	encoding, err := encodingFor(c.encoding, e)
	if err != nil {
		return recoded{}, err
	}
	d, err := c.decide(ctx, e)
	if err != nil || !d.needed() {
		return recoded{}, err
	}
	if c.dryRun {
		after := estimate(encoding, d.share, e)
		after.Bytes = int64(float64(after.Bytes) * float64(d.part.Cleaned.Size) / float64(e.Log.Size))
		return recoded{planned: Change{sizeOf(e), after}}, nil
	}
	if err := beforeWrite(); err != nil {
		return recoded{}, err
	}
	written, err := c.rewriter.Write(ctx, c.manifest.Generation, encoding, d.part)
	written.Diverged = c.diverged
	return recoded{written: written}, err
}
