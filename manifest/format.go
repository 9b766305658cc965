// Package manifest holds the records of an archive: the catalog, each
// partition's manifest, and its pages. It has the rules by which they change,
// and it loads them and commits them by conditional write.
// docs/format.md specifies what it stores.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
)

// format is the newest archive format that this release reads and writes.
const format = 1

var (
	// ErrNewerFormat means that a later release wrote the record.
	ErrNewerFormat = errors.New("written by a newer release of Sediment")
	// ErrDamaged means that an object is not what was written.
	ErrDamaged = errors.New("damaged")
	// ErrNeedsRepair means that some of an archive's objects are lost or
	// damaged, in a way that a repair deals with.
	ErrNeedsRepair = errors.New("run 'sediment repair'")
)

// header is the part that every JSON object of an archive shares.
type header struct {
	Format int `json:"format"`
}

// record is a JSON object of the archive.
type record interface {
	// check returns an error if the record breaks a rule of the format.
	check() error
}

// decode reads the format first, since a newer one may change any other field.
func decode(key string, data []byte, into record) error {
	var h header
	if err := json.Unmarshal(data, &h); err != nil {
		return damaged(key, err)
	}
	if h.Format > format {
		return fmt.Errorf("%s has format %d, and this release knows format %d: %w; upgrade", key, h.Format, format, ErrNewerFormat)
	}
	if h.Format < 1 {
		return damaged(key, errors.New("it states no format"))
	}
	if err := json.Unmarshal(data, into); err != nil {
		return damaged(key, err)
	}
	err := into.check()
	switch {
	case errors.Is(err, ErrNewerFormat):
		return fmt.Errorf("%s: %w; upgrade", key, err)
	case err != nil:
		return damaged(key, err)
	}
	return nil
}

// encode refuses a record that decode would.
func encode(r record) ([]byte, error) {
	if err := r.check(); err != nil {
		return nil, fmt.Errorf("refusing to write a broken record: %w", err)
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encode a record: %w", err)
	}
	return append(data, '\n'), nil
}

func damaged(key string, cause error) error {
	return fmt.Errorf("%s is %w: %w; %w", key, ErrDamaged, cause, ErrNeedsRepair)
}
