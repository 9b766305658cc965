// Package state is the agent's checkpoint, a bbolt file that says how far each
// partition was archived, and how long its newest records have waited. It is
// only a hint: the store may have changed, so the agent still reads each manifest.
package state

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sediment-kafka/sediment/layout"
)

const (
	fileName = "checkpoint.db"
	// The one bucket is named for the format and the archive, so that what was
	// saved for another of either is never read.
	bucketPrefix = "progress/1/"
)

// Progress is what the agent knew of a partition that it led.
type Progress struct {
	// LeaderEpoch is the one under which it knew it.
	LeaderEpoch int32 `json:"leader_epoch"`
	// End and StableOffset are the manifest's.
	End          int64 `json:"end"`
	StableOffset int64 `json:"stable_offset"`
	// Revision is the manifest's, or 0 in a checkpoint of an earlier release.
	Revision int64 `json:"revision,omitzero"`
	// Start is the manifest's too. Whole means that there is no gap from there to End.
	Start int64 `json:"start"`
	Whole bool  `json:"whole,omitzero"`
	// Waiting is since when the active segment has had unarchived records.
	Waiting time.Time `json:"waiting,omitzero"`
}

type value struct {
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
	Index   int32  `json:"partition"`
	Progress
}

// Checkpoint is an open checkpoint file. One process at a time can have it.
type Checkpoint struct {
	// Saved is what the file held when it was opened.
	Saved map[layout.Partition]Progress
	// Discarded, if not nil, says why the file was replaced by an empty one.
	Discarded error

	db     *bolt.DB
	seal   *seal
	bucket []byte

	mu sync.Mutex
	// wedged is set once bbolt has panicked. It may still hold its own locks.
	wedged error
}

// Open opens the checkpoint in dir for an archive. It creates a missing one,
// and replaces one that is damaged or was another archive's.
func Open(dir, archiveID string) (*Checkpoint, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	path := filepath.Join(dir, fileName)
	seal, err := lockSeal(path)
	if errors.Is(err, ErrInUse) {
		return nil, fmt.Errorf("%s is %w: stop the other agent, or give each its own --state-dir", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("open the checkpoint: %w", err)
	}
	c := &Checkpoint{seal: seal, bucket: []byte(bucketPrefix + archiveID)}
	if err = c.open(path); err != nil && !errors.Is(err, fs.ErrPermission) {
		c.Discarded = fmt.Errorf("%s: %w", path, err)
		if err = os.Remove(path); err == nil {
			err = c.open(path)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = c.Discarded // it could not even be created
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the checkpoint: %w", err), seal.unlock())
	}
	return c, nil
}

func (c *Checkpoint) open(path string) error {
	c.db, c.wedged, c.Saved = nil, nil, map[layout.Partition]Progress{}
	if err := c.seal.check(); err != nil {
		return err
	}
	err := guarded(func() (err error) {
		if c.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait}); err != nil {
			return err
		}
		return c.update(c.load)
	})
	if err != nil && c.db != nil {
		_ = c.closeDB()
	}
	return err
}

// update commits a transaction, and seals the result.
func (c *Checkpoint) update(change func(*bolt.Tx) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wedged != nil {
		return c.wedged
	}
	err := guarded(func() error { return c.db.Update(change) })
	if errors.Is(err, errPanicked) {
		c.wedged = err
	}
	if err != nil {
		return err
	}
	return c.seal.update()
}

func (c *Checkpoint) load(tx *bolt.Tx) error {
	if first, _ := tx.Cursor().First(); first != nil && tx.Bucket(c.bucket) == nil {
		return errors.New("it was saved for another archive")
	}
	bucket, err := tx.CreateBucketIfNotExists(c.bucket)
	if err != nil {
		return err
	}
	return bucket.ForEach(func(_, data []byte) error {
		// The seal misses what changed between two saves.
		if len(data) < crc32.Size || binary.BigEndian.Uint32(data) != crc32.ChecksumIEEE(data[crc32.Size:]) {
			return errors.New("a value is damaged")
		}
		var v value
		err := json.Unmarshal(data[crc32.Size:], &v)
		c.Saved[layout.Partition{Topic: v.Topic, TopicID: v.TopicID, Index: v.Index}] = v.Progress
		return err
	})
}

// Save stores progress, and forgets the partitions whose progress is nil.
func (c *Checkpoint) Save(changes map[layout.Partition]*Progress) error {
	err := c.update(func(tx *bolt.Tx) error {
		for p, progress := range changes {
			if err := put(tx.Bucket(c.bucket), p, progress); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	return nil
}

func put(bucket *bolt.Bucket, p layout.Partition, progress *Progress) error {
	key := []byte(p.TopicID + "/" + p.String())
	if progress == nil {
		return bucket.Delete(key)
	}
	data, err := json.Marshal(value{p.Topic, p.TopicID, p.Index, *progress})
	if err != nil {
		return err
	}
	return bucket.Put(key, append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)), data...))
}

// Close releases the file.
func (c *Checkpoint) Close() error { return errors.Join(c.closeDB(), c.seal.unlock()) }

func (c *Checkpoint) closeDB() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wedged != nil {
		return c.wedged
	}
	return c.db.Close()
}

var errPanicked = errors.New("it is damaged")

// guarded turns into errors the panics and memory faults with which bbolt
// meets a file that was damaged while it was open.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errPanicked, cause)
		}
	}()
	return f()
}
