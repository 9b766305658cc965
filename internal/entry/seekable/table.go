// Package seekable writes and reads zstd's seekable format: independent frames,
// and then a table of their sizes in a frame that the stock zstd skips.
package seekable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"sort"
)

const (
	// MaxFrameSize is the most that a frame may expand to. It has room for a batch of Kafka's default limit.
	MaxFrameSize = 1<<20 + 4<<10
	// frameOverhead is more than a frame can outgrow its content.
	frameOverhead = 256

	skippableMagic, seekableMagic = 0x184D2A5E, 0x8F92EAB1
	hasChecksums                  = 1 << 7

	tableHeaderSize, rowSize, footerSize, checksumSize = 8, 12, 9, 4
	// maxFrames is far more than an entry has, and bounds what a damaged table can cost.
	maxFrames = 1 << 16
)

var errNoTable = errors.New("it does not end with a seek table")

// Table says where an object's frames are.
type Table struct {
	// ends has a first element for the start of the object.
	ends []frameEnd
	// CRC32C is that of the table as it is stored.
	CRC32C uint32
}

type frameEnd struct {
	stored, plain int64
	// checksum is that of the frame's content. The frame ends with it too.
	checksum uint32
}

// TableSize returns about the most that the table of so many plain bytes takes.
func TableSize(plain int64) int64 { return tableHeaderSize + mostFrames(plain)*rowSize + footerSize }

// MaxSize returns the most that so many plain bytes take, with their table.
func MaxSize(plain int64) int64 { return plain + mostFrames(plain)*frameOverhead + TableSize(plain) }

// mostFrames counts on any two neighbours having more than one frame can.
func mostFrames(plain int64) int64 { return 2*plain/MaxFrameSize + 3 }

func appendRow(rows, frame []byte, plainSize int) []byte {
	rows = binary.LittleEndian.AppendUint32(rows, uint32(len(frame)))
	rows = binary.LittleEndian.AppendUint32(rows, uint32(plainSize))
	return append(rows, frame[len(frame)-checksumSize:]...)
}

func encodeTable(rows []byte) []byte {
	le := binary.LittleEndian
	table := le.AppendUint32(le.AppendUint32(nil, skippableMagic), uint32(len(rows)+footerSize))
	table = le.AppendUint32(append(table, rows...), uint32(len(rows)/rowSize))
	return le.AppendUint32(append(table, hasChecksums), seekableMagic)
}

func checksum(table []byte) uint32 { return crc32.Checksum(table, crc32.MakeTable(crc32.Castagnoli)) }

// ReadTable reads the table at the end of an object.
func ReadTable(object io.ReaderAt, size int64) (*Table, error) {
	le := binary.LittleEndian
	footer := make([]byte, footerSize)
	if size < tableHeaderSize+footerSize {
		return nil, errNoTable
	}
	if err := readFull(object, footer, size-footerSize); err != nil {
		return nil, err
	}
	frames := int64(le.Uint32(footer))
	tableSize := tableHeaderSize + frames*rowSize + footerSize
	if le.Uint32(footer[5:]) != seekableMagic || footer[4] != hasChecksums || frames > maxFrames || tableSize > size {
		return nil, errNoTable
	}
	data := make([]byte, tableSize)
	if err := readFull(object, data, size-tableSize); err != nil {
		return nil, err
	}
	if le.Uint32(data) != skippableMagic || int64(le.Uint32(data[4:])) != tableSize-tableHeaderSize {
		return nil, errNoTable
	}
	t := &Table{ends: make([]frameEnd, 1, frames+1), CRC32C: checksum(data)}
	for i := range frames {
		row, before := data[tableHeaderSize+i*rowSize:], t.ends[i]
		stored, plain := int64(le.Uint32(row)), int64(le.Uint32(row[4:]))
		if plain == 0 || plain > MaxFrameSize || stored <= checksumSize || stored > plain+frameOverhead {
			return nil, fmt.Errorf("its seek table has a frame of %d bytes that expands to %d", stored, plain)
		}
		t.ends = append(t.ends, frameEnd{before.stored + stored, before.plain + plain, le.Uint32(row[8:])})
	}
	if t.ends[frames].stored != size-tableSize || t.Size() > math.MaxInt32 {
		return nil, errors.New("its frames do not add up to its size")
	}
	return t, nil
}

// readFull drops the [io.EOF] that may come with a file's last bytes.
func readFull(file io.ReaderAt, p []byte, position int64) error {
	n, err := file.ReadAt(p, position)
	if n == len(p) {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Size returns the size of the content.
func (t *Table) Size() int64 { return t.ends[len(t.ends)-1].plain }

// Memory returns about how many bytes the table takes.
func (t *Table) Memory() int64 { return int64(24 * len(t.ends)) }

// Frame is where one frame lies in the content, and in the object.
type Frame struct {
	From, To             int64
	StoredFrom, StoredTo int64

	checksum uint32
}

// FrameAt returns the frame that has a position, which must lie within the content.
func (t *Table) FrameAt(position int64) Frame {
	i := sort.Search(len(t.ends), func(i int) bool { return t.ends[i].plain > position })
	start, end := t.ends[i-1], t.ends[i]
	return Frame{start.plain, end.plain, start.stored, end.stored, end.checksum}
}
