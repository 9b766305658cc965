package entry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// OpenChecked returns all of the log's bytes. Each batch is checked as it passes, and the whole
// is compared with the entry at the end, so nothing that was read counts before [io.EOF].
// It reads no index. Damage is [manifest.ErrDamaged].
func (l Log) OpenChecked(ctx context.Context) (io.ReadCloser, error) {
	checked, err := l.openChecked(ctx, false)
	if err != nil {
		return nil, err
	}
	return checked, nil
}

// checkedLog scans an entry's .log as its writer did the segment.
type checkedLog struct {
	log     Log
	stream  *Stream
	batches *Batches
	err     error
	// These are set at the end.
	rebuilt Written
	indexes Indexes
}

func (l Log) openChecked(ctx context.Context, withTable bool) (*checkedLog, error) {
	stream, err := l.Stream(ctx)
	if err != nil {
		return nil, err
	}
	stream.Limit, stream.Index = l.entry.End, nil
	c := &checkedLog{log: l, stream: stream}
	if c.batches, err = Scan(stream.File, l.entry.Range); err != nil {
		stream.Close()
		return nil, l.blame(err)
	}
	if withTable {
		c.batches.KeepTable()
	}
	return c, nil
}

// Read returns no bytes together with an error, which [io.ReadFull] would drop.
func (c *checkedLog) Read(p []byte) (n int, err error) {
	if c.err != nil {
		return 0, c.err
	}
	n, err = c.batches.Read(p)
	if errors.Is(err, io.EOF) {
		if err = c.finish(); err == nil {
			c.err = io.EOF
			return n, nil
		}
	}
	if err != nil {
		c.err = c.log.blame(err)
		return 0, c.err
	}
	return n, nil
}

func (c *checkedLog) finish() error {
	e := c.log.entry
	stored, err := c.stream.log.describeStored(c.stream.stored)
	if err != nil {
		return err
	}
	if c.rebuilt, c.indexes, err = c.batches.Describe(e.Stem); err != nil {
		return err
	}
	c.rebuilt.SetStored(e.Encoding, stored)
	if err := compare(c.rebuilt.Entry, e); err != nil {
		return c.log.Stored.Damaged(err)
	}
	return nil
}

func (l Log) blame(err error) error {
	if _, damaged := errors.AsType[*segment.DamageError](err); damaged {
		return l.Stored.Damaged(err)
	}
	return err
}

func (c *checkedLog) Close() error {
	c.stream.Close()
	return nil
}

func compare(rebuilt, e manifest.Entry) error {
	switch {
	case rebuilt.End != e.End || rebuilt.Log.Size != e.Log.Size:
		return fmt.Errorf("its batches end at offset %d and byte %d, instead of %d and %d",
			rebuilt.End, rebuilt.Log.Size, e.End, e.Log.Size)
	case rebuilt.Log.CRC32C != e.Log.CRC32C, rebuilt.Stored != e.Stored:
		return errChecksum
	case rebuilt.Records != e.Records, !slices.Equal(rebuilt.Epochs, e.Epochs),
		rebuilt.FirstTimestamp != e.FirstTimestamp, rebuilt.MaxTimestamp != e.MaxTimestamp:
		return errors.New("its records, timestamps or leader epochs are not those in the manifest")
	}
	return nil
}
