package state

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

const (
	lockWait = 2 * time.Second
	lockPoll = 50 * time.Millisecond
)

// ErrInUse means that another process has the checkpoint open.
var ErrInUse = errors.New("in use")

// seal is a small file beside the database, which holds the database's checksum
// and the lock on both. bbolt believes its own pages: one flipped bit in them
// can pass unnoticed at first, and then fail every write or never return. So it
// is given only a file that is exactly as it left it.
type seal struct {
	file     *os.File
	database string
}

func lockSeal(database string) (*seal, error) {
	file, err := os.OpenFile(database+".sum", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// The wait is for an agent that is just stopping.
	for deadline := time.Now().Add(lockWait); ; time.Sleep(lockPoll) {
		switch err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return &seal{file, database}, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return nil, errors.Join(fmt.Errorf("lock %s: %w", file.Name(), err), file.Close())
		case time.Now().After(deadline):
			return nil, errors.Join(ErrInUse, file.Close())
		}
	}
}

// check returns nil if the database is missing, or is as update last saw it.
func (s *seal) check() error {
	sum, err := s.sum()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	recorded := make([]byte, len(sum))
	if _, err := s.file.ReadAt(recorded, 0); err != nil || !bytes.Equal(sum, recorded) {
		return errors.New("it is damaged, or the agent died while saving it")
	}
	return nil
}

// update does not sync: a checksum that is lost costs only the cache.
func (s *seal) update() error {
	sum, err := s.sum()
	if err == nil {
		_, err = s.file.WriteAt(sum, 0)
	}
	return err
}

func (s *seal) sum() ([]byte, error) {
	file, err := os.Open(s.database)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	size, err := io.Copy(sum, file)
	return fmt.Appendf(nil, "%08x %d\n", sum.Sum32(), size), err
}

func (s *seal) unlock() error { return s.file.Close() }
