package entry

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Object is an entry's .log or one of its indexes. Its size, its checksum and
// all positions are those of Kafka's own file, however that is stored.
type Object struct {
	manifest.Object
	// Key is where it is stored.
	Key   string
	store store.Store
}

// Log returns an entry's .log.
func Log(partition *manifest.Partition, e manifest.Entry) Object {
	return newObject(partition, e.Stem+layout.LogSuffix, e.Log)
}

// Index returns an entry's offset index.
func Index(partition *manifest.Partition, e manifest.Entry) Object {
	return newObject(partition, e.Stem+layout.IndexSuffix, e.Index)
}

// TimeIndex returns an entry's time index.
func TimeIndex(partition *manifest.Partition, e manifest.Entry) Object {
	return newObject(partition, e.Stem+layout.TimeIndexSuffix, e.TimeIndex)
}

func newObject(partition *manifest.Partition, name string, recorded manifest.Object) Object {
	return Object{recorded, partition.Key(name), partition.Store()}
}

// ReadRange fills the buffers, one after another, with the bytes from a position on. It makes one request.
func (o Object) ReadRange(ctx context.Context, position int64, buffers ...[]byte) error {
	var length int64
	for _, buffer := range buffers {
		length += int64(len(buffer))
	}
	if length == 0 {
		return nil
	}
	body, err := o.store.GetRange(ctx, o.Key, position, length)
	if err != nil {
		return o.readError(ctx, err)
	}
	defer body.Close()
	for _, buffer := range buffers {
		if _, err := io.ReadFull(body, buffer); err != nil {
			return o.readError(ctx, err)
		}
	}
	return nil
}

// ReadAll returns the whole object, with one request.
func (o Object) ReadAll(ctx context.Context) ([]byte, error) {
	data := make([]byte, max(o.Size, 0))
	return data, o.ReadRange(ctx, 0, data)
}

// readError tells an object that is too short, which is damage, from a
// connection that broke, which gives the same error.
func (o Object) readError(ctx context.Context, cause error) error {
	if errors.Is(cause, io.EOF) { // a caller would take it for the end of the file
		cause = io.ErrUnexpectedEOF
	}
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		for listed, err := range o.store.List(ctx, o.Key) {
			if err == nil && listed.Key == o.Key && listed.Size < o.Size {
				return o.Damaged(fmt.Errorf("it ends after %d bytes", listed.Size))
			}
		}
	}
	return fmt.Errorf("read %s: %w", o.Key, cause)
}

// Matches reports whether data is the whole object, by its size and checksum.
func (o Object) Matches(data []byte) bool { return manifest.Describe(data) == o.Object }

// Damaged returns a [manifest.ErrDamaged] that names the object.
func (o Object) Damaged(cause error) error {
	return fmt.Errorf("%s is %w: %w", o.Key, manifest.ErrDamaged, cause)
}
