package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// chooseEncodings settles how each copy of the plan is to be stored, so that a repair that cannot make one begins none.
func (p *partitionRepair) chooseEncodings(ctx context.Context, pl *plan) error {
	for _, part := range pl.history {
		_, chosen := p.encodings[part.object.Name]
		if chosen || part.Kind != manifest.Data || part.inPlace || part.canShare() {
			continue
		}
		encoding, err := p.copyEncoding(ctx, *part.logRange)
		if err == nil && !encoding.EncryptTo.IsZero() {
			err = p.encrypter.Check(ctx, encoding.EncryptTo)
		}
		if err != nil {
			return p.copyError(*part.logRange, err)
		}
		p.encodings[part.object.Name] = encoding
	}
	return nil
}

// copyEncoding returns the encoding of a range's object, unless that would store an encrypted topic's records in the clear.
func (p *partitionRepair) copyEncoding(ctx context.Context, part logRange) (entry.Encoding, error) {
	configured := p.EncryptTo(p.partition.Topic)
	if part.Encrypted() {
		file, err := p.openLog(ctx, part.object, part.Stored)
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
	return fmt.Errorf("copy offsets %s of %s: %w", formatRange(part.Range), p.partition.Key(part.object.Name), cause)
}

// store returns a range's entry. It first gives a part of an object the objects that it needs to be one.
func (p *partitionRepair) store(ctx context.Context, part logRange) (manifest.Entry, error) {
	if part.Kind != manifest.Data {
		return part.Entry, nil
	}
	if part.inPlace {
		part.Uploaded = cmp.Or(part.Uploaded, p.started)
		return part.Entry, nil
	}
	key := partKey{part.object.Name, part.Range}
	if done, ok := p.copies[key]; ok {
		return done, nil
	}
	file, err := p.openLog(ctx, part.object, part.Stored)
	if err != nil {
		return manifest.Entry{}, p.copyError(part, err)
	}
	defer file.close()
	write := p.copyRange
	if part.canShare() {
		write = p.shareRange
	}
	made, err := write(ctx, file, part)
	if err != nil {
		return manifest.Entry{}, p.copyError(part, err)
	}
	made.Uploaded = p.started
	p.copies[key] = made
	return made, nil
}

func (p *partitionRepair) shareRange(ctx context.Context, file *logFile, part logRange) (manifest.Entry, error) {
	head, indexes, _, err := file.describeRange(part, part.Range, layout.Stem(part.First, p.generation, rand.Uint64()))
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
	encoding := p.encodings[part.object.Name]
	if !part.Encrypted() && !encoding.EncryptTo.IsZero() {
		if err := p.topic.mark(ctx, encoding.EncryptTo.Names()); err != nil {
			return manifest.Entry{}, err
		}
	}
	writer := entry.Writer{Partition: p.partition, Generation: p.generation, Encoding: encoding, Encrypter: &p.encrypter}
	written, err := writer.Write(ctx, batches)
	copied, _ := withDeletions(written)
	return copied, err
}
