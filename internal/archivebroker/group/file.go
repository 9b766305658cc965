package group

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// The bucket "meta" has the key "format". The bucket "archive/<id>" has a
// bucket for each group, whose records encode describes.
const (
	// fileName is not the agent's, so the two can share a directory.
	fileName   = "groups.db"
	fileFormat = "1"
	lockWait   = time.Second
)

// file holds the offsets. A nil file saves nothing.
type file struct {
	db              *bolt.DB
	archive, epochs []byte
}

type applyFunc func(group string, _ Partition, _ Position, committed time.Time)

// openFile passes every saved offset to apply. Unlike a checkpoint, offsets
// cannot be rebuilt, so a damaged file is refused and left as it is.
func openFile(dir, archive string, apply applyFunc) (*file, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the state directory: %w", err)
	}
	path := filepath.Join(dir, fileName)
	f := &file{archive: []byte("archive/" + archive), epochs: []byte("epochs/" + archive)}
	err := recoverPanic(func() (err error) {
		f.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait})
		if err != nil {
			return err
		}
		return f.db.Update(func(tx *bolt.Tx) error { return f.load(tx, apply) })
	})
	if err == nil {
		return f, nil
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by another process; give each a state directory of its own", path)
	}
	if f.db != nil {
		_ = f.db.Close() // the first error is the one to tell
	}
	return nil, fmt.Errorf("read the groups' offsets in %s: %w; move the file away to start without them", path, err)
}

// recoverPanic turns into errors the panics and faults with which bbolt meets damage.
func recoverPanic(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged: %v", cause)
		}
	}()
	return do()
}

func (f *file) load(tx *bolt.Tx, apply applyFunc) error {
	if err := claimFormat(tx); err != nil {
		return err
	}
	groups, err := tx.CreateBucketIfNotExists(f.archive)
	if err != nil {
		return err
	}
	epochs, err := tx.CreateBucketIfNotExists(f.epochs)
	if err != nil {
		return err
	}
	return groups.ForEachBucket(func(id []byte) error {
		return groups.Bucket(id).ForEach(func(key, value []byte) error {
			partition, position, committed, err := decode(key, value)
			if err == nil {
				position.LeaderEpoch, err = savedEpoch(epochs.Bucket(id), key, position.Offset, committed)
			}
			if err == nil {
				apply(string(id), partition, position, committed)
			}
			return err
		})
	})
}

func claimFormat(tx *bolt.Tx) error {
	meta, err := tx.CreateBucketIfNotExists([]byte("meta"))
	if err != nil {
		return err
	}
	if format := meta.Get([]byte("format")); format != nil && string(format) != fileFormat {
		return fmt.Errorf("a newer release of Sediment wrote them, in format %q", format)
	}
	return meta.Put([]byte("format"), []byte(fileFormat))
}

func (f *file) put(id string, positions map[Partition]Position, now time.Time) error {
	return f.update(func(groups *bolt.Bucket) error {
		group, err := groups.CreateBucketIfNotExists([]byte(id))
		if err != nil {
			return err
		}
		for partition, position := range positions {
			if err := group.Put(encode(partition, position, now)); err != nil {
				return err
			}
		}
		return f.putEpochs(groups.Tx(), id, positions, now)
	})
}

func (f *file) delete(id string) error {
	return f.update(func(groups *bolt.Bucket) error {
		return errors.Join(groups.DeleteBucket([]byte(id)), f.deleteEpochs(groups.Tx(), id))
	})
}

func (f *file) update(change func(groups *bolt.Bucket) error) error {
	if f == nil {
		return nil
	}
	return f.db.Update(func(tx *bolt.Tx) error { return change(tx.Bucket(f.archive)) })
}

func (f *file) close() error {
	if f == nil {
		return nil
	}
	return f.db.Close()
}
