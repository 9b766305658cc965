package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// chooseEncodings settles how each copy of the plan is to be stored, so that a repair that cannot make one begins none.
func (p *partitionRepair) chooseEncodings(ctx context.Context, pl *plan) error {
	var parts []logRange
	for _, s := range pl.history {
		parts = append(parts, *s.logRange)
	}
	for _, b := range pl.setAside {
		if !b.damaged {
			parts = append(parts, b.ranges...)
		}
	}
	for _, part := range parts {
		if _, chosen := p.encodings[part.object.Name]; chosen || !part.needsCopy() {
			continue
		}
		encoding, err := p.copyEncoding(ctx, part)
		if err == nil && !encoding.EncryptTo.IsZero() {
			err = p.encrypter.Check(ctx, encoding.EncryptTo)
		}
		if err != nil {
			return p.copyError(part, err)
		}
		p.encodings[part.object.Name] = encoding
	}
	return nil
}

// copyEncoding returns the encoding of a range's object, unless that would store an encrypted topic's records in the clear.
func (p *partitionRepair) copyEncoding(ctx context.Context, part logRange) (entry.Encoding, error) {
	configured := p.EncryptTo(p.partition.Topic)
	if part.Encrypted() {
		file, err := p.openRange(ctx, part)
		if err != nil {
			return entry.Encoding{}, err
		}
		defer file.close()
		return file.content.CopyEncoding(configured)
	}
	encoding := entry.Encoding{Compress: part.Compressed()}
	encrypted, err := p.topic.isEncrypted(ctx)
	if err != nil || !encrypted {
		return encoding, err
	}
	// The topic's record is no guide, since it also has the recipients that were retired.
	if configured.IsZero() {
		return encoding, errors.New("the topic is encrypted, and this object is not; " +
			"give the topic's recipients with --encrypt-to")
	}
	encoding.EncryptTo = configured
	return encoding, p.archive.RequireFormat(ctx, encoding.Format())
}

func (p *partitionRepair) copyError(part logRange, cause error) error {
	return fmt.Errorf("copy offsets %s of %s: %w", offsets.Format(part.Range), p.partition.Key(part.object.Name), cause)
}

// store returns a range's entry. It first gives a part of an object the objects that it needs to be one.
func (p *partitionRepair) store(ctx context.Context, part logRange) (manifest.Entry, error) {
	if part.Kind != manifest.Data {
		return part.Entry, nil
	}
	if part.inPlace && !part.hasErased() {
		part.Uploaded = cmp.Or(part.Uploaded, p.started)
		return part.Entry, nil
	}
	key := partKey{part.object.Name, part.Range, part.borrowed}
	if done, ok := p.copies[key]; ok {
		return done, nil
	}
	made, err := p.write(ctx, part)
	if err != nil {
		return manifest.Entry{}, p.copyError(part, err)
	}
	made = inherit(made, part, p.started)
	p.copies[key] = made
	return made, nil
}

func (p *partitionRepair) write(ctx context.Context, part logRange) (manifest.Entry, error) {
	if part.tabled != nil {
		head, indexes, err := entry.NewLog(p.ownerOf(part).partition, *part.tabled, nil).Head(ctx, part.End, p.newStem(part))
		if err != nil {
			return manifest.Entry{}, err
		}
		shared, _ := withDeletions(*head)
		return shared, indexes.Put(ctx, p.partition)
	}
	file, err := p.openRange(ctx, part)
	if err != nil {
		return manifest.Entry{}, err
	}
	defer file.close()
	switch {
	case part.hasErased():
		return p.copyCleaned(ctx, file, part)
	case part.canShare():
		return p.shareRange(ctx, file, part)
	}
	return p.copyRange(ctx, file, part)
}

func (p *partitionRepair) newStem(part logRange) string {
	return layout.Stem(part.First, p.generation, rand.Uint64())
}

// inherit gives a new entry what only the range that it was made from can tell.
func inherit(made manifest.Entry, part logRange, now time.Time) manifest.Entry {
	made.Uploaded, made.Merges, made.Erased = now, part.Merges, part.Erased+part.found.Dropped
	if part.inPlace {
		made.Uploaded = cmp.Or(part.Uploaded, now)
	}
	if made.Erased == 0 {
		return made
	}
	if made.Deletions = part.Deletions; !part.sparse {
		made.Deletions = manifest.DeletionsKept
	}
	if made.MaxTimestamp < 0 { // It has lost its timestamps, and must still age.
		part.Uploaded = made.Uploaded
		made.Modified = part.Written().UTC()
	}
	return made
}

func (p *partitionRepair) shareRange(ctx context.Context, file *logFile, part logRange) (manifest.Entry, error) {
	head, indexes, _, err := file.describeRange(part, part.Range, p.newStem(part))
	if err != nil {
		return manifest.Entry{}, err
	}
	return head.Entry, indexes.Put(ctx, p.partition)
}

func (p *partitionRepair) copyRange(ctx context.Context, file *logFile, part logRange) (manifest.Entry, error) {
	batches, err := file.batches(part, part.Range)
	if err != nil {
		return manifest.Entry{}, err
	}
	return p.writeCopy(ctx, batches, part, nil)
}

// writeCopy stores batches as a copy of part. opener is as in [entry.Writer].
func (p *partitionRepair) writeCopy(
	ctx context.Context, batches *entry.Batches, part logRange, opener *keys.Keyring,
) (manifest.Entry, error) {
	encoding := p.encodings[part.object.Name]
	if !part.Encrypted() && !encoding.EncryptTo.IsZero() {
		if err := p.topic.mark(ctx, encoding.EncryptTo.Names()); err != nil {
			return manifest.Entry{}, err
		}
	}
	writer := entry.Writer{
		Partition: p.partition, Generation: p.generation, Encoding: encoding, Encrypter: &p.encrypter, Opener: opener,
	}
	written, err := writer.Write(ctx, batches)
	copied, _ := withDeletions(written)
	return copied, err
}
