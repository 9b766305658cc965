//go:build linux

package main

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

const (
	topic      = "bench"
	valueBytes = 1000
	// indexInterval is Kafka's default index.interval.bytes.
	indexInterval = 4096
)

// shape is how a topic's bytes are laid out.
type shape struct {
	partitions, segments, segmentMiB int
	batchRecords, valueBytes         int
	content                          content
	// indexed gives each segment the broker's indexes.
	indexed bool
	// cold keeps the files out of the page cache.
	cold bool
}

// segments returns the usual shape, whose batches are about the default batch.size of Kafka's producer.
func segments(partitions, each, sizeMiB int) shape {
	return shape{
		partitions: partitions, segments: each, segmentMiB: sizeMiB,
		batchRecords: 16, valueBytes: valueBytes, indexed: true,
	}
}

// logDir is a broker's log directory with one topic, all of it committed.
type logDir struct {
	shape shape
	path  string
	// files are the segments and their indexes, relative to path.
	files                         []string
	logBytes, records, valueBytes int64
	// random is seeded, so that sizes repeat.
	random *rand.Rand
}

// newLogDir leaves the files in the page cache, and written back.
func (r *harness) newLogDir(s shape) (d *logDir, err error) {
	d = &logDir{shape: s, random: rand.New(rand.NewPCG(1, 2))}
	d.path, err = r.newDir("logs")
	if err != nil {
		return nil, err
	}
	checkpoint := fmt.Sprintf("0\n%d\n", s.partitions)
	for index := range s.partitions {
		end, err := d.writePartition(fmt.Sprintf("%s-%d", topic, index), s)
		if err != nil {
			return nil, err
		}
		checkpoint += fmt.Sprintf("%s %d %d\n", topic, index, end)
		d.records += end
	}
	return d, errors.Join(
		d.write("meta.properties", []byte("version=1\nnode.id=1\ncluster.id="+segmenttest.ClusterID+"\n")),
		d.write("replication-offset-checkpoint", []byte(checkpoint)), d.sync())
}

func (d *logDir) writePartition(name string, s shape) (end int64, err error) {
	if err := os.Mkdir(filepath.Join(d.path, name), 0o700); err != nil {
		return 0, err
	}
	for range s.segments {
		end, err = d.writeSegment(fmt.Sprintf("%s/%020d", name, end), end, s.segmentMiB*mib)
		if err != nil {
			return 0, err
		}
	}
	return end, d.write(name+"/partition.metadata", []byte("version: 0\ntopic_id: "+segmenttest.TopicID))
}

// writeSegment writes as many batches as fit in limit, and their indexes.
func (d *logDir) writeSegment(stem string, base int64, limit int) (end int64, _ error) {
	file, err := os.Create(filepath.Join(d.path, stem+".log"))
	if err != nil {
		return 0, err
	}
	log, be := bufio.NewWriterSize(file, 256<<10), binary.BigEndian
	var index, timeIndex []byte
	size, indexedAt, records := 0, 0, int64(d.shape.batchRecords)
	for end = base; ; end += records {
		batch, valueBytes := d.shape.newBatch(d.random, end)
		if size+len(batch) > limit {
			break
		}
		if last := end + records - 1; size-indexedAt > indexInterval {
			indexedAt = size
			index = be.AppendUint32(be.AppendUint32(index, uint32(last-base)), uint32(size))
			timeIndex = be.AppendUint32(be.AppendUint64(timeIndex, uint64(segmenttest.BaseTime+last*1000)), uint32(last-base))
		}
		_, _ = log.Write(batch) // Flush reports it.
		size, d.valueBytes = size+len(batch), d.valueBytes+int64(valueBytes)
	}
	d.files, d.logBytes = append(d.files, stem+".log"), d.logBytes+int64(size)
	if err := errors.Join(log.Flush(), file.Close()); err != nil || !d.shape.indexed {
		return end, err
	}
	d.files = append(d.files, stem+".index", stem+".timeindex")
	return end, errors.Join(d.write(stem+".index", index), d.write(stem+".timeindex", timeIndex))
}

// newValue returns random text, which "consume" can print. size is a multiple of 4.
func newValue(size int) []byte {
	raw := make([]byte, 0, size)
	for len(raw) < size*3/4 {
		raw = binary.LittleEndian.AppendUint64(raw, rand.Uint64())
	}
	return base64.StdEncoding.AppendEncode(nil, raw[:size*3/4])
}

func (d *logDir) write(name string, data []byte) error {
	return os.WriteFile(filepath.Join(d.path, name), data, 0o600)
}

func (d *logDir) sync() error {
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
