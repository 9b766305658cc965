package watcher

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

// ErrGone means that a segment or a partition is no longer there to be read.
var ErrGone = errors.New("no longer on disk")

// Log follows the segments of one partition, and holds open those that are
// still wanted. One goroutine uses a Log; any may open its segments.
type Log struct {
	holder   *Holder
	topicID  string
	segments []Segment
	// holdBelow is the offset from which on no segment is held.
	holdBelow int64

	// While the directory is as it was at the last listing, so are its files.
	listed     fs.FileInfo
	listedPath string
	listedFrom int64
}

// Log returns a log without segments, for the incarnation with this topic id.
func (h *Holder) Log(topicID string) *Log {
	return &Log{holder: h, topicID: topicID, holdBelow: math.MaxInt64}
}

// Segments returns the segments, oldest first. Dropped ones come before the live.
func (l *Log) Segments() []Segment {
	return slices.DeleteFunc(slices.Clone(l.segments), func(s Segment) bool { return s.Dropped && !s.handle.reachable() })
}

// Refresh brings the log up to date with its directory, and lets go of the
// segments that end at or before offset from. If the directory has gone, or has
// become another topic's, all segments count as dropped and the error is [ErrGone].
func (l *Log) Refresh(p Partition, from int64) error {
	err := l.relist(p, from)
	if errors.Is(err, ErrGone) {
		l.adopt(listing{})
	}
	l.Release(from)
	live := 0
	for _, s := range l.segments {
		if !s.Dropped {
			live++
		}
		if s.Base < l.holdBelow {
			s.handle.hold(live <= urgentSegments)
		}
	}
	return err
}

const (
	// urgentSegments is how many live segments are next in line for deletion.
	urgentSegments = 2
	// clockTick covers the granularity of modification times.
	clockTick = 2 * time.Second
)

func (l *Log) relist(p Partition, from int64) error {
	began, guard, logDir := time.Now(), &l.holder.guard, filepath.Dir(p.Path)
	dir, err := iotimeout.Call(guard, logDir, func() (fs.FileInfo, error) { return os.Stat(p.Path) })
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is %w", p.Path, ErrGone)
	}
	if err != nil {
		return err
	}
	unchanged := l.listed != nil && p.Path == l.listedPath && os.SameFile(dir, l.listed) && dir.ModTime().Equal(l.listed.ModTime())
	if unchanged && from >= l.listedFrom {
		return nil
	}
	l.listed = nil
	files, err := iotimeout.Call(guard, logDir, func() (listing, error) {
		files, err := p.settledListing(from)
		if err != nil {
			return files, err
		}
		return files, p.checkTopicID(l.topicID)
	})
	if err != nil {
		return err
	}
	l.adopt(files)
	if began.Sub(dir.ModTime()) > clockTick {
		l.listed, l.listedPath, l.listedFrom = dir, p.Path, from
	}
	return nil
}

// adopt makes files the log's segments, behind those that were held while Kafka dropped them.
func (l *Log) adopt(files listing) {
	// For one base offset, each loop overrules the one before it.
	segments := map[int64]Segment{}
	for _, f := range files.deleted {
		s := l.follow(f)
		s.Dropped, s.Doubtful = true, true
		segments[s.Base] = s
	}
	for _, s := range l.segments {
		if s.handle.held() && files.startsAfter(s.Base) {
			s.Dropped = true
			segments[s.Base] = s
		}
	}
	for _, f := range files.live {
		s := l.follow(f)
		s.Next, s.Swapping, s.Dropped, s.Doubtful = f.next, files.swapping, false, false
		segments[s.Base] = s
	}
	for _, s := range l.segments {
		if segments[s.Base].handle != s.handle {
			s.handle.release()
		}
	}
	l.segments = slices.SortedFunc(maps.Values(segments), func(a, b Segment) int { return cmp.Compare(a.Base, b.Base) })
}

// follow brings the segment that is the file f up to date, or returns a new one.
func (l *Log) follow(f listed) Segment {
	i, known := slices.BinarySearchFunc(l.segments, f.base, func(s Segment, base int64) int { return cmp.Compare(s.Base, base) })
	if known && l.segments[i].handle.is(f) {
		l.segments[i].Size, l.segments[i].Modified = f.info.Size(), f.info.ModTime()
		return l.segments[i]
	}
	return Segment{Base: f.base, Size: f.info.Size(), Modified: f.info.ModTime(), handle: l.holder.newHandle(f, l.topicID)}
}

// Release lets go of the segments that end at or before offset from.
func (l *Log) Release(from int64) {
	done := 0
	for done < len(l.segments) && endsBy(l.segments[done:], from) {
		l.segments[done].handle.release()
		done++
	}
	if done > 0 {
		// After a truncation they are wanted again, though the directory has not changed.
		l.segments, l.listedFrom = slices.Delete(l.segments, 0, done), max(l.listedFrom, from)
	}
}

// HoldBelow lets go of the segments that start at or after offset, and has Refresh hold no more such.
func (l *Log) HoldBelow(offset int64) {
	l.holdBelow = offset
	for _, s := range l.segments {
		if s.Base >= offset {
			s.handle.release()
		}
	}
}

// endsBy reports whether the first of segments ends at or before offset. A
// doubtful file may have any name, so it does not end one that is believed.
func endsBy(segments []Segment, offset int64) bool {
	s := segments[0]
	if s.Next != 0 && s.Next <= offset {
		return true
	}
	for _, later := range segments[1:] {
		if s.Doubtful || !later.Doubtful {
			return later.Base <= offset
		}
	}
	return false
}

// Doubt says that the broker may have truncated the log back to offset
// committed. Segments that reach past it are doubtful until they are listed live.
func (l *Log) Doubt(committed int64) {
	for i, s := range l.segments {
		l.segments[i].Doubtful = s.Doubtful || s.Next == 0 || s.Next > committed
	}
	l.listed = nil
}

// Close lets go of all segments. Files that are being read close when that ends.
func (l *Log) Close() {
	for _, s := range l.segments {
		s.handle.release()
	}
	l.segments, l.listed = nil, nil
}
