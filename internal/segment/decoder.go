package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"
)

// DefaultMaxRecordBytes is the limit of a [Decoder] that is given none.
const DefaultMaxRecordBytes = 64 << 20

const (
	// budgetBytes is for all the batches that are being decompressed. One that needs more runs alone.
	budgetBytes = 32 << 20
	// workspaceBytes is the least that a batch is charged, and the most that is kept for the next one.
	workspaceBytes = 4 << 20
	// smallRecordBytes is the largest record that a workspace puts together itself.
	smallRecordBytes = 1 << 20
	// maxClips is how many batches are encoded again at once.
	maxClips = 2
)

var (
	// ErrMalformed means that a batch, though its checksum may match, does not hold the records that it claims.
	ErrMalformed = errors.New("malformed records")
	// ErrTooLarge means that sound records need more memory than a [Decoder] may use for one.
	ErrTooLarge = errors.New("too large to decode")
)

// Decoder decodes batches a record at a time, in 32 MiB and one record, however
// many goroutines share it and however far a batch expands.
//
// A call waits for its share of that memory, and has it until it returns. So a
// function that is given records must not use the same Decoder.
type Decoder struct {
	maxRecordBytes int64
	workspaces     sync.Pool

	// These are taken in this order, so that no two calls wait for each other.
	clips  *semaphore.Weighted
	budget *semaphore.Weighted
	// largeRecord holds the one buffer for a record that is too large for a workspace.
	largeRecord chan []byte
}

// NewDecoder returns a decoder that refuses records of over maxRecordBytes. Zero means [DefaultMaxRecordBytes].
func NewDecoder(maxRecordBytes int64) *Decoder {
	d := &Decoder{
		maxRecordBytes: cmp.Or(maxRecordBytes, DefaultMaxRecordBytes),
		workspaces:     sync.Pool{New: func() any { return new(workspace) }},
		clips:          semaphore.NewWeighted(maxClips),
		budget:         semaphore.NewWeighted(budgetBytes),
		largeRecord:    make(chan []byte, 1),
	}
	d.largeRecord <- nil
	return d
}

// Records decodes b's records from offset first up to end into r, and calls next
// after each until that returns false. r's bytes last only until next returns.
// A control batch has no records.
func (d *Decoder) Records(ctx context.Context, b Batch, first, end int64, r *Record, next func() bool) error {
	if b.IsControl() {
		return nil
	}
	return d.decode(ctx, b, &recordReader{first: first, end: end, record: r, withBody: true}, next)
}

// Stamps calls yield with the stamps of b's records from an offset on, until that
// returns false. It holds no key or value, so no record is too large for it.
// Control records count, as they do for a broker.
func (d *Decoder) Stamps(ctx context.Context, b Batch, first int64, yield func(Stamp) bool) error {
	var r Record
	reader := &recordReader{first: first, end: math.MaxInt64, record: &r}
	return d.decode(ctx, b, reader, func() bool { return yield(r.Stamp) })
}

func (d *Decoder) decode(ctx context.Context, b Batch, r *recordReader, next func() bool) error {
	r.decoder = d
	defer r.close()
	err := r.open(ctx, b)
	for more := err == nil; more; {
		more = r.next(ctx) && next()
	}
	if err = cmp.Or(err, r.in.err); errors.Is(err, ErrMalformed) {
		return fmt.Errorf("decode the batch at offset %d: %w", b.First, err)
	}
	return err
}

// acquire is [semaphore.Weighted.Acquire], except that ctx bounds only a wait.
func acquire(ctx context.Context, s *semaphore.Weighted, n int64) error {
	if s.TryAcquire(n) {
		return nil
	}
	return s.Acquire(ctx, n)
}

// takeWorkspace waits until the budget has room for a batch whose codec needs so many bytes.
func (d *Decoder) takeWorkspace(ctx context.Context, b Batch, need int64) (*workspace, error) {
	if limit := max(d.maxRecordBytes, budgetBytes); need > limit {
		return nil, tooLarge(fmt.Sprintf("the compression window of the batch at offset %d", b.First), need, limit)
	}
	charge := min(max(need+smallRecordBytes, workspaceBytes), budgetBytes)
	if err := acquire(ctx, d.budget, charge); err != nil {
		return nil, err
	}
	w := d.workspaces.Get().(*workspace)
	w.charge = charge
	return w, nil
}

func (d *Decoder) putWorkspace(w *workspace) {
	charge := w.charge
	w.forgetBatch()
	if w.size() <= workspaceBytes {
		d.workspaces.Put(w)
	}
	d.budget.Release(charge)
}

func tooLarge(what string, size, limit int64) error {
	return fmt.Errorf("%s is %w: it takes %d bytes (%s), and the limit is %s; raise max_record_bytes (--max-record-bytes)",
		what, ErrTooLarge, size, humanize.IBytes(uint64(size)), humanize.IBytes(uint64(limit)))
}

func malformed(cause error) error {
	// The cause is not wrapped, so that nobody takes its io.EOF for their own.
	return fmt.Errorf("%w: %s", ErrMalformed, cause.Error())
}
