package entry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/seekable"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// headerOverrun is how far age's parser may read past a header.
	headerOverrun = 4096
	// An object up to smallObject is read whole to open it, and up to wholeObject if all of it is wanted.
	smallObject, wholeObject = 128 << 10, 2 << 20
	// leastEncryptedRead is four of age's chunks. Neighbouring reads both fetch the one in which they meet.
	leastEncryptedRead = 256 << 10
)

// ErrNoKey means that an entry is encrypted, and that nothing which the reader has can decrypt it.
var ErrNoKey = keys.ErrNoKey

// ErrOtherObject is the damage of an object that has taken another's place.
var ErrOtherObject = errors.New("it is not the object that was written for this entry")

// Log is an entry's batches. Its size and all positions are those of Kafka's own file, however that is stored.
type Log struct {
	Stored Object
	Size   int64

	partition *manifest.Partition
	entry     manifest.Entry
	keyring   *keys.Keyring
	// unnamed means that no manifest describes it, so that only the object itself can.
	unnamed bool
}

// NewLog returns the batches of an entry. keyring may be nil.
func NewLog(partition *manifest.Partition, e manifest.Entry, keyring *keys.Keyring) Log {
	return Log{Stored: StoredLog(partition, e), Size: e.Log.Size, partition: partition, entry: e, keyring: keyring}
}

// Encoded reports whether the log is compressed or encrypted. Each part of it that
// can be read has then passed a checksum, and [Log.Open] takes requests.
func (l Log) Encoded() bool { return l.entry.Encoding != "" }

// ReadAll returns all the batches. For a small log that takes one request, and so fewer than opening it first.
func (l Log) ReadAll(ctx context.Context) ([]byte, error) {
	o, err := l.open(ctx, wholeObject)
	if err != nil {
		return nil, err
	}
	return o.Read(ctx, 0, l.Size)
}

// OpenLog is a log of which any part can be read. It holds no connection, and is safe for concurrent use.
type OpenLog struct {
	Log
	// head and tail are the two ends of an encoded object, which each read of an encrypted one needs.
	head, tail []byte
	header     keys.Header
	fileKey    age.Identity
	frames     *seekable.Table
}

// Open reads what it takes to find and decode any part of the log.
func (l Log) Open(ctx context.Context) (*OpenLog, error) { return l.open(ctx, smallObject) }

func (l Log) open(ctx context.Context, wholeUpTo int64) (*OpenLog, error) {
	o := &OpenLog{Log: l}
	if !l.Encoded() {
		return o, nil
	}
	if err := o.readEnds(ctx, wholeUpTo); err != nil {
		return nil, err
	}
	if l.entry.Encrypted() {
		if err := o.unlock(ctx); err != nil {
			return nil, err
		}
	}
	stored := o.newStoredFile(ctx, 0)
	defer stored.close()
	content, size, err := o.decrypt(stored)
	if err == nil && l.entry.Compressed() {
		o.frames, err = seekable.ReadTable(content, size)
	}
	if err != nil {
		return nil, stored.blame(err)
	}
	if o.frames != nil {
		size = o.frames.Size()
	}
	if err := o.checkContent(size); err != nil {
		return nil, err
	}
	o.trimTail()
	return o, nil
}

// readEnds fetches both ends at once. Where it guesses their sizes too low, opening takes a request more.
func (o *OpenLog) readEnds(ctx context.Context, wholeUpTo int64) (err error) {
	size, headerSize := o.Stored.Size, o.entry.Stored.Header.Size
	wanted := int64(1)
	if o.entry.Compressed() {
		wanted = seekable.TableSize(o.Size)
	}
	headEnd, tailStart := int64(0), size-wanted
	if o.entry.Encrypted() {
		headEnd, tailStart = headerSize+headerOverrun, keys.LastChunks(headerSize, size, wanted)
	}
	if o.entry.Encrypted() && o.unnamed {
		headEnd, tailStart = keys.MaxHeaderSize, size-smallObject
	}
	if size <= wholeUpTo || tailStart <= headEnd {
		o.head, err = o.Stored.ReadAll(ctx)
		return err
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		o.head, err = o.Stored.Read(ctx, 0, headEnd)
		return err
	})
	reads.Go(func() (err error) {
		o.tail, err = o.Stored.Read(ctx, tailStart, size-tailStart)
		return err
	})
	return reads.Wait()
}

// trimTail keeps of the tail only what later reads need.
func (o *OpenLog) trimTail() {
	var keep int64
	if o.entry.Encrypted() {
		keep = o.Stored.Size - keys.LastChunks(int64(len(o.header.Bytes)), o.Stored.Size, 1)
	}
	if excess := int64(len(o.tail)) - keep; excess > 0 {
		o.tail = slices.Clone(o.tail[excess:])
	}
}

// CheckKey returns [ErrNoKey] if nothing opens an encrypted log. It downloads only the header.
func (l Log) CheckKey(ctx context.Context) error {
	head, err := l.Stored.Read(ctx, 0, l.entry.Stored.Header.Size)
	if err != nil {
		return err
	}
	o := OpenLog{Log: l, head: head}
	return o.unlock(ctx)
}

// unlock checks the header before it tries a key, so that damage never passes for a missing key.
func (o *OpenLog) unlock(ctx context.Context) (err error) {
	if o.header, err = o.parseHeader(o.head); err != nil {
		return err
	}
	o.fileKey, err = o.keyring.Unlock(ctx, o.header)
	if errors.Is(err, keys.ErrBadHeader) {
		return o.Stored.Damaged(err)
	}
	if err != nil {
		return fmt.Errorf("decrypt %s: %w", o.Stored.Key, err)
	}
	return nil
}

func (l Log) parseHeader(head []byte) (keys.Header, error) {
	header, err := keys.ParseHeader(head)
	if err == nil && (header.Entry != labelOf(l.partition, l.entry.LogName()) ||
		!l.unnamed && manifest.Describe(header.Bytes) != l.entry.Stored.Header) {
		err = ErrOtherObject
	}
	if err != nil {
		return header, l.Stored.Damaged(err)
	}
	return header, nil
}

// labelOf leaves out the archive and the topic's name, so that an object stays valid wherever it is copied.
func labelOf(partition *manifest.Partition, logName string) string {
	return fmt.Sprintf("%s/%d/%s", partition.TopicID, partition.Index, logName)
}

// checkContent holds what the object says of itself against the entry.
func (o *OpenLog) checkContent(size int64) error {
	switch shared := o.entry.Stored.Stem != ""; {
	case o.unnamed:
		o.Size = size
	case size < o.Size || size > o.Size && !shared:
		return o.Stored.Damaged(fmt.Errorf("it holds %d bytes instead of %d", size, o.Size))
	case o.entry.Encoding == manifest.Zstd && o.frames.CRC32C != o.entry.Stored.SeekTableCRC32C:
		return o.Stored.Damaged(ErrOtherObject)
	}
	return nil
}

// Memory returns about how many bytes the open log takes.
func (o *OpenLog) Memory() int64 {
	size := int64(len(o.head) + len(o.tail) + 2*len(o.header.Bytes))
	if o.frames != nil {
		size += o.frames.Memory()
	}
	return size
}

// EndNear returns where a read that starts at from, and would end at to, had
// better end so that the next need not fetch the same frame, or much else, again.
func (o *OpenLog) EndNear(from, to int64) int64 {
	switch {
	case !o.Encoded() || to >= o.Size:
		return to
	case o.frames == nil:
		return min(max(to, from+leastEncryptedRead), o.Size)
	}
	frame := o.frames.FrameAt(to)
	if frame.From > from {
		return frame.From
	}
	return frame.To
}

// Read returns some of the batches' bytes. It fetches the frames and chunks that have them, with one request.
func (o *OpenLog) Read(ctx context.Context, position, length int64) ([]byte, error) {
	if !o.Encoded() {
		return o.Stored.Read(ctx, position, length)
	}
	from, to := o.storedRange(position, position+length)
	stored := o.newStoredFile(ctx, to)
	defer stored.close()
	if err := stored.connect(from); err != nil {
		return nil, err
	}
	data := make([]byte, length) // only now, as in [Object.Read]
	_, err := o.decode(stored).ReadAt(data, position)
	return data, err
}

// storedRange returns the part of the object from which some of the batches' bytes are decoded.
func (o *OpenLog) storedRange(from, to int64) (int64, int64) {
	if o.frames != nil {
		from, to = o.frames.FrameAt(from).StoredFrom, o.frames.FrameAt(to-1).StoredTo
	}
	if o.entry.Encrypted() {
		from, _ = keys.ChunkAt(int64(len(o.header.Bytes)), from)
		_, to = keys.ChunkAt(int64(len(o.header.Bytes)), to-1)
	}
	return from, to
}

func (o *OpenLog) decrypt(stored *storedFile) (io.ReaderAt, int64, error) {
	if !o.entry.Encrypted() {
		return stored, o.Stored.Size, nil
	}
	return age.DecryptReaderAt(stored, o.Stored.Size, o.fileKey)
}

// decode returns the batches as a file, for one goroutine that stays within them.
func (o *OpenLog) decode(stored *storedFile) io.ReaderAt {
	content, _, openErr := o.decrypt(stored)
	if openErr != nil {
		openErr = stored.blame(openErr)
		return readerAtFunc(func([]byte, int64) (int, error) { return 0, openErr })
	}
	if o.frames != nil {
		content = o.frames.Open(content)
	}
	return readerAtFunc(func(p []byte, position int64) (int, error) {
		n, err := content.ReadAt(p, position)
		if n < len(p) {
			return n, stored.blame(err)
		}
		return n, nil
	})
}
