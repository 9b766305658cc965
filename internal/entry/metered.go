package entry

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
)

// meteredBody is the body of an upload. It keeps to the quota, and tells how far it has got.
type meteredBody struct {
	ctx    context.Context
	source *segment.Scanner
	// stored is what the source becomes, and yielded how much of the source has been counted.
	stored  io.Reader
	yielded int64
	quota   *quota.Quota
	key     string
	onRead  func(bytes int64)
	onEnd   func()

	pacedByStore bool

	mu         sync.Mutex // a store sends several parts at once
	read, sent int64
}

func newMeteredBody(ctx context.Context, w Writer, source *segment.Scanner) *meteredBody {
	m := &meteredBody{
		ctx: ctx, source: source, quota: w.Quota, key: w.Partition.Key(""), onRead: w.OnProgress, onEnd: w.OnReadEnd,
	}
	if m.quota == nil {
		m.quota = quota.New(0)
	}
	return m
}

// advance reports the bytes that are both read and sent. A retry sends some twice.
func (m *meteredBody) advance(read, sent int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := min(m.read, m.sent)
	m.read, m.sent = m.read+int64(read), m.sent+int64(sent)
	if m.onRead != nil {
		m.onRead(min(m.read, m.sent) - before)
	}
}

func (m *meteredBody) Read(p []byte) (int, error) {
	if !m.pacedByStore {
		p = p[:min(len(p), m.quota.Step())]
	}
	n, err := m.stored.Read(p)
	if !m.pacedByStore {
		if err := m.quota.Wait(m.ctx, m.key, n); err != nil {
			return 0, err
		}
		m.advance(0, n)
	}
	m.advance(int(m.source.Yielded()-m.yielded), 0)
	m.yielded = m.source.Yielded()
	if errors.Is(err, io.EOF) && m.onEnd != nil {
		m.onEnd()
	}
	return n, err
}

// countSaved takes from the quota the bytes that compression has saved, and that are never sent.
func (m *meteredBody) countSaved(saved int) error {
	for saved > 0 {
		step := min(saved, m.quota.Step())
		if err := m.quota.Wait(m.ctx, m.key, step); err != nil {
			return err
		}
		m.advance(0, step)
		saved -= step
	}
	return nil
}

// of returns the body for the object that the source becomes.
func (m *meteredBody) of(log *encodedLog) io.Reader {
	m.stored = log
	if log.encoding == "" {
		return plainBody{m}
	}
	return m
}

// plainBody has the source's own bytes. A trial of compression has read fewer of them than a store's first part has.
type plainBody struct{ *meteredBody }

// CutCRC32C saves the store a pass over the bytes.
func (b plainBody) CutCRC32C() uint32 { return b.source.CutCRC32C() }

// Pace is called by a store that buffers. It moves the quota from the reading
// to the sending, so that it holds on the network.
func (m *meteredBody) Pace() func(want int) (int, error) {
	m.pacedByStore = true
	return func(want int) (int, error) {
		allowed := min(want, m.quota.Step())
		if err := m.quota.Wait(m.ctx, m.key, allowed); err != nil {
			return 0, err
		}
		m.advance(0, allowed)
		return allowed, nil
	}
}
