package entry

import (
	"context"
	"fmt"
	"io"
	"path"

	"github.com/sediment-kafka/sediment/manifest"
)

// CopyTo stores the object, byte for byte and under the same name, in a partition of another store. That needs no
// key. Nothing is stored unless the checksum is the recorded one. If the fault is with the object
// itself, the error is [manifest.ErrDamaged] or store.ErrNotFound.
//
// onRead, if set, is told of each count of bytes. It may wait, and its error ends the copy.
func (o Object) CopyTo(ctx context.Context, to *manifest.Partition, onRead func(bytes int) error) error {
	body := &copiedBody{file: storedFile{download: o.download(ctx, o.Size), summing: true}, onRead: onRead}
	defer body.file.close()
	key := to.Key(path.Base(o.Key))
	err := to.Store().Put(ctx, key, body, o.Size)
	switch {
	case body.failure != nil:
		return body.failure
	case err != nil:
		return fmt.Errorf("upload %s: %w", key, err)
	}
	return nil
}

// copiedBody is a whole object. It withholds the last bytes of one that is damaged.
type copiedBody struct {
	file    storedFile
	onRead  func(bytes int) error
	failure error
}

func (b *copiedBody) Read(p []byte) (int, error) {
	object := b.file.object
	if b.failure != nil {
		return 0, b.failure
	}
	if b.file.summed == object.Size {
		return 0, io.EOF
	}
	n, err := b.file.ReadAt(p[:min(int64(len(p)), object.Size-b.file.summed, streamBuffer)], b.file.summed)
	switch {
	case err != nil:
	case b.file.summed == object.Size && b.file.crc != object.CRC32C:
		err = object.Damaged(errChecksum)
	case b.onRead != nil:
		err = b.onRead(n)
	}
	if err != nil {
		b.failure = err
		return 0, err
	}
	return n, nil
}
