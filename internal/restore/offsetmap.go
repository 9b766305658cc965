package restore

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/internal/segment"
)

const (
	mapHeader = "old_offset,new_offset,records\n"
	mapRow    = "%d,%d,%d\n"
)

// offsetRun is records that follow one another both in the source and in the target.
type offsetRun struct{ oldFirst, newFirst, records int64 }

// offsetMap is a partition's map from old offsets to new. It also spares a
// resumed run from reading what was produced; what it lacks is worked out again.
type offsetMap struct {
	file *os.File
	// oldEnd and newEnd follow its last record.
	oldEnd, newEnd int64
}

func (b *produceJob) mapDir(t *Topic) string { return filepath.Join(b.MapDir, t.Name, t.targetID) }

func (b *produceJob) mapPath(t *Topic, index int32) string {
	return filepath.Join(b.mapDir(t), strconv.Itoa(int(index))+".csv")
}

// openMap keeps the rows that are sound, and that end by the new offset limit.
func openMap(path string, limit int64) (*offsetMap, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another restore is writing %s", path), file.Close())
	}
	m := &offsetMap{file: file}
	size, err := readRuns(file, func(r offsetRun) bool {
		if r.newFirst+r.records > limit {
			return false
		}
		m.oldEnd, m.newEnd = r.oldFirst+r.records, r.newFirst+r.records
		return true
	})
	if err == nil {
		err = file.Truncate(size)
	}
	if err == nil && size == 0 {
		_, err = file.WriteString(mapHeader)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return m, nil
}

// readRuns stops at a row that is torn or out of order, or that keep refuses.
// It returns the size of what came before.
func readRuns(file io.Reader, keep func(offsetRun) bool) (size int64, _ error) {
	lines := bufio.NewReader(file)
	for last := (offsetRun{}); ; {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			return size, nil
		} else if err != nil {
			return size, err
		}
		valid := string(line) == mapHeader
		if size > 0 {
			var r offsetRun
			_, err := fmt.Sscanf(string(line), mapRow, &r.oldFirst, &r.newFirst, &r.records)
			valid = err == nil && r.records > 0 && r.oldFirst >= last.oldFirst+last.records &&
				r.newFirst == last.newFirst+last.records && keep(r)
			last = r
		}
		if !valid {
			return size, nil
		}
		size += int64(len(line))
	}
}

// add notes records, with their old offsets, that the target has.
func (m *offsetMap) add(records []segment.Record) error {
	var rows []byte
	for len(records) > 0 {
		n := 1
		for n < len(records) && records[n].Offset == records[0].Offset+int64(n) {
			n++
		}
		rows = fmt.Appendf(rows, mapRow, records[0].Offset, m.newEnd, n)
		m.oldEnd, m.newEnd, records = records[0].Offset+int64(n), m.newEnd+int64(n), records[n:]
	}
	_, err := m.file.Write(rows)
	return err
}

func (m *offsetMap) close() error { return errors.Join(m.file.Sync(), m.file.Close()) }

// translateMoves turns the groups' offsets in one partition into the target's.
func (b *produceJob) translateMoves(t *Topic, index int32, moves []*groupMove) error {
	var old []int64
	for _, m := range moves {
		if offset, saved := m.to[index]; saved {
			old = append(old, offset)
		}
	}
	slices.Sort(old)
	var translated map[int64]int64
	file, err := os.Open(b.mapPath(t, index))
	if err == nil {
		translated, err = translate(file, old)
		err = errors.Join(err, file.Close())
	}
	unknown := b.DryRun && (err != nil || !t.plan.Done) // a dry run completes no map
	if err != nil && !unknown {
		return err
	}
	for _, m := range moves {
		if offset, saved := m.to[index]; saved && unknown {
			m.to[index] = unknownOffset
		} else if saved {
			m.to[index] = translated[offset]
		}
	}
	return nil
}

// translate returns, for each old offset, the new one of the first restored
// record at or after it, or the end. The old ones are in ascending order.
func translate(file io.Reader, old []int64) (map[int64]int64, error) {
	translated := map[int64]int64{}
	var end int64
	_, err := readRuns(file, func(r offsetRun) bool {
		for ; len(old) > 0 && old[0] < r.oldFirst+r.records; old = old[1:] {
			translated[old[0]] = r.newFirst + max(old[0]-r.oldFirst, 0)
		}
		end = r.newFirst + r.records
		return len(old) > 0
	})
	for _, offset := range old {
		translated[offset] = end
	}
	return translated, err
}
