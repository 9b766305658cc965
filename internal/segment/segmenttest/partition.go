package segmenttest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
)

// Partition is a partition's directory. Segments go by their base offset.
type Partition struct {
	Path string

	dir  *Dir
	line string // how a checkpoint names it
}

// File returns the path of a segment's .log file.
func (p *Partition) File(base int64) string {
	return filepath.Join(p.Path, fmt.Sprintf("%020d.log", base))
}

// Append adds to a segment, which it creates if need be. With no pieces it is a roll.
func (p *Partition) Append(base int64, pieces ...Piece) {
	p.dir.tb.Helper()
	file, err := os.OpenFile(p.File(base), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(p.dir.tb, err)
	defer file.Close()
	_, err = file.Write(Join(pieces...))
	require.NoError(p.dir.tb, err)
}

// Replace gives a segment new content and a new inode, as compaction does.
func (p *Partition) Replace(base int64, pieces ...Piece) {
	p.dir.tb.Helper()
	p.dir.replace(p.File(base), Join(pieces...))
}

// Truncate shortens a segment in place to size bytes, as a follower does.
func (p *Partition) Truncate(base int64, size int) {
	p.dir.tb.Helper()
	require.NoError(p.dir.tb, os.Truncate(p.File(base), int64(size)))
}

// Drop renames segments to .deleted, the first step of Kafka's deletion.
func (p *Partition) Drop(bases ...int64) {
	p.dir.tb.Helper()
	for _, base := range bases {
		require.NoError(p.dir.tb, os.Rename(p.File(base), p.File(base)+".deleted"))
	}
}

// Unlink removes segments that were dropped, the second step.
func (p *Partition) Unlink(bases ...int64) {
	p.dir.tb.Helper()
	for _, base := range bases {
		require.NoError(p.dir.tb, os.Remove(p.File(base)+".deleted"))
	}
}

// Delete drops and unlinks segments.
func (p *Partition) Delete(bases ...int64) {
	p.dir.tb.Helper()
	p.Drop(bases...)
	p.Unlink(bases...)
}

// Remove deletes the partition as Kafka does: it renames the directory, then empties it.
func (p *Partition) Remove() {
	p.dir.tb.Helper()
	doomed := p.Path + "." + strings.Repeat("0", 32) + "-delete"
	require.NoError(p.dir.tb, os.Rename(p.Path, doomed))
	require.NoError(p.dir.tb, os.RemoveAll(doomed))
}

// SetTopicID writes partition.metadata.
func (p *Partition) SetTopicID(id string) {
	p.dir.tb.Helper()
	p.dir.replace(filepath.Join(p.Path, "partition.metadata"), []byte("version: 0\ntopic_id: "+id))
}

// SetHighWatermark notes an offset in replication-offset-checkpoint.
func (p *Partition) SetHighWatermark(offset int64) {
	p.dir.tb.Helper()
	p.dir.checkpoint("replication-offset-checkpoint", p.line, offset)
}

// SetLogStart notes an offset in log-start-offset-checkpoint.
func (p *Partition) SetLogStart(offset int64) {
	p.dir.tb.Helper()
	p.dir.checkpoint("log-start-offset-checkpoint", p.line, offset)
}

// SetCleaned notes an offset in cleaner-offset-checkpoint.
func (p *Partition) SetCleaned(offset int64) {
	p.dir.tb.Helper()
	p.dir.checkpoint("cleaner-offset-checkpoint", p.line, offset)
}
