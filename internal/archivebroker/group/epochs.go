package group

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// The offsets' leader epochs are in a bucket of their own, "epochs/<archive id>",
// so that a release that knows none can still use the file. It has a copy of each
// record, with the epoch in place of the metadata.

const noEpoch = -1

func (f *file) putEpochs(tx *bolt.Tx, id string, positions map[Partition]Position, now time.Time) error {
	group, err := tx.Bucket(f.epochs).CreateBucketIfNotExists([]byte(id))
	if err != nil {
		return err
	}
	for partition, position := range positions {
		position.Metadata = strconv.Itoa(int(position.LeaderEpoch))
		if err := group.Put(encode(partition, position, now)); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) deleteEpochs(tx *bolt.Tx, id string) error {
	err := tx.Bucket(f.epochs).DeleteBucket([]byte(id))
	if errors.Is(err, bolterrors.ErrBucketNotFound) {
		return nil
	}
	return err
}

// savedEpoch returns the epoch that was saved with this very commit. An earlier
// release may have committed since, and left the epoch of another offset.
func savedEpoch(group *bolt.Bucket, key []byte, offset int64, committed time.Time) (int32, error) {
	if group == nil || group.Get(key) == nil {
		return noEpoch, nil
	}
	_, position, saved, err := decode(key, group.Get(key))
	if err != nil || position.Offset != offset || !saved.Equal(committed) {
		return noEpoch, err
	}
	epoch, err := strconv.ParseInt(position.Metadata, 10, 32)
	if err != nil {
		return noEpoch, fmt.Errorf("the leader epoch of the record %q is damaged: %w", key, err)
	}
	return int32(epoch), nil
}
