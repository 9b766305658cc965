package entry

import (
	"context"
	"fmt"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Object is one of an entry's objects, as it lies in the store.
type Object struct {
	manifest.Object
	// Key is where it is stored.
	Key      string
	store    store.Store
	throttle Throttle
}

// StoredLog returns an entry's .log object. [Log] gives the batches in it.
func StoredLog(partition *manifest.Partition, e manifest.Entry) Object {
	return NewObject(partition, e.LogName(), e.StoredLog())
}

// Index returns an entry's offset index.
func Index(partition *manifest.Partition, e manifest.Entry) Object {
	return NewObject(partition, e.Stem+layout.IndexSuffix, e.Index)
}

// TimeIndex returns an entry's time index.
func TimeIndex(partition *manifest.Partition, e manifest.Entry) Object {
	return NewObject(partition, e.Stem+layout.TimeIndexSuffix, e.TimeIndex)
}

// NewObject returns any of a partition's objects that a manifest describes.
func NewObject(partition *manifest.Partition, name string, recorded manifest.Object) Object {
	return Object{Object: recorded, Key: partition.Key(name), store: partition.Store()}
}

// Throttled returns the object, with each request for it going through t.
func (o Object) Throttled(t Throttle) Object {
	o.throttle = t
	return o
}

// Read returns some of the object's bytes, with one request unless a throttle divides it.
func (o Object) Read(ctx context.Context, position, length int64) ([]byte, error) {
	if length <= 0 {
		return nil, nil
	}
	d := o.download(ctx, position+length)
	defer d.close()
	if err := d.seek(position, position+length); err != nil {
		return nil, err
	}
	data := make([]byte, length) // only now, or those that wait for the throttle would hold memory
	_, err := d.ReadAt(data, position)
	return data, err
}

// ReadAll returns the whole object.
func (o Object) ReadAll(ctx context.Context) ([]byte, error) { return o.Read(ctx, 0, o.Size) }

// Matches reports whether data is the whole object, by its size and checksum.
func (o Object) Matches(data []byte) bool { return manifest.Describe(data) == o.Object }

// Damaged returns a [manifest.ErrDamaged] that names the object.
func (o Object) Damaged(cause error) error {
	return fmt.Errorf("%s is %w: %w", o.Key, manifest.ErrDamaged, cause)
}
