package watcher

import (
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

// Segment is one log file of a partition.
type Segment struct {
	// Base is the offset in its name, a lower bound on its offsets.
	Base int64
	// Next is the Base of the segment that followed it in the live log, or 0 if
	// it was never seen rolled.
	Next int64
	// Dropped means that Kafka has taken it out of the log.
	Dropped bool
	// Doubtful means that it may have been dropped by truncation and not by
	// retention, and so may hold records that were never committed.
	Doubtful bool
	// Swapping means that compaction was replacing segments, so that this one
	// may reach past Next, or lack a neighbour.
	Swapping bool
	// Size and Modified are as of when it was last listed.
	Size     int64
	Modified time.Time

	handle *handle
}

// Path returns where the segment was last seen.
func (s Segment) Path() string { return s.handle.currentPath() }

// Current returns the segment with its size and modification time as of now.
// Appending changes those without changing the directory.
func (s Segment) Current() Segment {
	path := s.Path()
	info, err := iotimeout.Call(&s.handle.holder.guard, s.handle.logDir, func() (fs.FileInfo, error) { return os.Stat(path) })
	if err == nil && os.SameFile(info, s.handle.identity) {
		s.Size, s.Modified = info.Size(), info.ModTime()
	}
	return s
}

// Newest returns the time from which Kafka counts the segment's age, or an
// earlier one. Of a rolled segment that is the last entry of its time index.
func (s Segment) Newest() time.Time {
	if s.Next == 0 {
		return s.Modified
	}
	ms, _ := iotimeout.Call(&s.handle.holder.guard, s.handle.logDir, s.lastTimestamp) // a failure leaves no timestamp
	if ms > 0 && ms < s.Modified.UnixMilli() {
		return time.UnixMilli(ms)
	}
	return s.Modified
}

func (s Segment) lastTimestamp() (int64, error) {
	const entrySize = 12
	index, size := openBeside(s.Path(), ".timeindex")
	if index == nil {
		return 0, nil
	}
	defer index.Close()
	if size%entrySize != 0 {
		return 0, nil
	}
	var entry [entrySize]byte
	_, err := index.ReadAt(entry[:], size-entrySize)
	return int64(binary.BigEndian.Uint64(entry[:])), err
}

// File is a segment that is open for reading.
type File struct {
	// Size and Modified are as of the call to Open.
	Size     int64
	Modified time.Time
	// Index is the broker's offset index, or nil. It may be stale or padded.
	Index *io.SectionReader

	log   timedFile
	close func()
}

// Open opens the very file that was listed, or fails with [ErrGone].
func (s Segment) Open() (*File, error) {
	file, err := s.handle.acquire(s.handle.reopen)
	if err != nil {
		return nil, err
	}
	log := timedFile{file, &s.handle.holder.guard, s.handle.logDir}
	index, err := iotimeout.Open(log.guard, log.dir, func() (openIndex, error) { return s.statAndOpenIndex(file) })
	if err != nil {
		s.handle.done()
		return nil, fmt.Errorf("segment: %w", err)
	}
	f := &File{Size: index.log.Size(), Modified: index.log.ModTime(), log: log}
	if index.File != nil {
		f.Index = io.NewSectionReader(timedFile{index.File, log.guard, log.dir}, 0, index.size)
	}
	f.close = sync.OnceFunc(func() {
		s.handle.done()
		_ = index.Close()
	})
	return f, nil
}

// openIndex is a segment's offset index, with a nil File if there is none.
type openIndex struct {
	*os.File
	size int64
	log  fs.FileInfo
}

func (s Segment) statAndOpenIndex(log *os.File) (index openIndex, err error) {
	index.log, err = log.Stat()
	if err == nil {
		index.File, index.size = openBeside(s.Path(), ".index")
	}
	return index, err
}

// openBeside returns nil for a file that cannot be opened.
func openBeside(log, suffix string) (_ *os.File, size int64) {
	at := strings.LastIndex(log, ".log")
	index, err := os.Open(log[:at] + suffix + log[at+len(".log"):])
	if err != nil {
		return nil, 0
	}
	info, err := index.Stat()
	if err != nil {
		_ = index.Close()
		return nil, 0
	}
	return index, info.Size()
}

// ReadAt implements [io.ReaderAt]. Where the system allows it, the read leaves
// the page cache as it found it, so a backlog does not evict the broker's pages.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	return f.log.readSparingCache(p, offset, readCached)
}

// Close ends the reading. The log may go on holding the file.
func (f *File) Close() { f.close() }
