package segment

import "encoding/binary"

const (
	indexInterval  = 4096 // Kafka's default index.interval.bytes
	indexEntrySize = 8
)

// Epoch is the first offset at which a leader epoch appears.
type Epoch struct {
	Epoch int32
	First int64
}

// Summary describes the batches that a scan has yielded.
type Summary struct {
	// First is the offset that the indexes are relative to. End follows the last batch.
	First, End int64
	Size       int64
	CRC32C     uint32
	// Records leaves out control records. For compressed messages of formats 0
	// and 1 it counts offsets.
	Records int64
	// FirstTime is the first timestamp and MaxTime the largest, or None.
	FirstTime, MaxTime int64
	Epochs             []Epoch
	// Index and TimeIndex are whole files in Kafka's formats.
	Index, TimeIndex []byte
	// Table is an encoded [BatchTable], if one was asked for.
	Table []byte
}

// summarizer builds the summary, and the indexes that a broker would write if
// it were given the same batches one at a time.
type summarizer struct {
	Summary
	indexedAt     int64 // the position of the last batch in the index
	maxTimeOffset int64
	indexedTime   int64 // the last timestamp in the time index
}

func newSummarizer(first int64) summarizer {
	return summarizer{Summary: Summary{First: first, End: first, FirstTime: None, MaxTime: None}, indexedTime: None}
}

func (s *summarizer) add(b *batch) {
	if s.FirstTime == None && b.firstTime >= 0 {
		s.FirstTime = b.firstTime
	}
	if b.maxTime > s.MaxTime {
		s.MaxTime, s.maxTimeOffset = b.maxTime, b.end-1
	}
	if n := len(s.Epochs); b.epoch != None && (n == 0 || s.Epochs[n-1].Epoch != b.epoch) {
		s.Epochs = append(s.Epochs, Epoch{b.epoch, b.first})
	}
	if s.indexesNext() {
		s.Index = binary.BigEndian.AppendUint32(s.Index, uint32(b.end-1-s.First))
		s.Index = binary.BigEndian.AppendUint32(s.Index, uint32(s.Size))
		s.indexedAt = s.Size
		s.indexTime()
	}
	if !b.control {
		s.Records += b.records
	}
	s.Size += b.size
	s.End = b.end
}

func (s *summarizer) indexesNext() bool { return s.Size-s.indexedAt > indexInterval }

func (s *summarizer) indexTime() {
	if s.MaxTime > s.indexedTime {
		s.TimeIndex = binary.BigEndian.AppendUint64(s.TimeIndex, uint64(s.MaxTime))
		s.TimeIndex = binary.BigEndian.AppendUint32(s.TimeIndex, uint32(s.maxTimeOffset-s.First))
		s.indexedTime = s.MaxTime
	}
}
