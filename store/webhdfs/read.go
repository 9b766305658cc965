package webhdfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// rereads is how often a read starts again at once, before it pauses as after a failure.
const rereads = 8

var errKeepsChanging = errors.New("the file was replaced each time that it was read")

func (s *service) Read(ctx context.Context, key string, span remote.Span) (remote.Content, error) {
	path := pathOf(key)
	f, err := s.lookUp(ctx, path)
	if err != nil {
		return remote.Content{}, err
	}
	if span == (remote.Span{}) {
		return s.readWhole(ctx, path, f)
	}
	switch {
	case f.version() == store.Absent:
		return remote.Content{}, s.notFound(ctx)
	case span.Length > f.size-span.Offset:
		return remote.Content{}, refusal(io.ErrUnexpectedEOF, fmt.Sprintf("for a file of %d bytes", f.size))
	}
	body, size, err := s.files.open(ctx, path, span)
	return remote.Content{Body: body, Version: f.version(), Span: remote.Span{Offset: span.Offset, Length: size}}, err
}

// readWhole starts from f, the file that was at path. A DataNode does not say which file it reads.
// But one that has left its path never comes back, so if f is still there afterwards, it was f.
func (s *service) readWhole(ctx context.Context, path string, f file) (remote.Content, error) {
	for range rereads {
		switch {
		case f.version() == store.Absent:
			return remote.Content{}, s.notFound(ctx)
		case f.size == 0:
			return contentOf(f, nil), nil
		}
		data, readErr := s.readAll(ctx, path, f.size)
		after, err := s.lookUp(ctx, path)
		if err != nil {
			return remote.Content{}, err
		}
		if after.version() == f.version() {
			return contentOf(f, data), readErr
		}
		f = after
	}
	return remote.Content{}, errKeepsChanging
}

func (s *service) readAll(ctx context.Context, path string, size int64) ([]byte, error) {
	body, _, err := s.files.open(ctx, path, remote.Span{Length: size})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, size))
}

// contentOf states the file's own size, by which data that was cut short is noticed.
func contentOf(f file, data []byte) remote.Content {
	return remote.Content{Body: io.NopCloser(bytes.NewReader(data)), Version: f.version(), Span: remote.Span{Length: f.size}}
}

// lookUp returns the zero file if nothing is at path.
func (s *service) lookUp(ctx context.Context, path string) (file, error) {
	f, err := s.files.status(ctx, path)
	if errors.Is(err, store.ErrNotFound) {
		return file{}, nil
	}
	return f, err
}

// notFound tells a missing key from a store that has gone as a whole.
func (s *service) notFound(ctx context.Context) error {
	if err := s.checkRoot(ctx); err != nil {
		return err
	}
	return &remote.StatusError{Status: http.StatusNotFound, Kind: store.ErrNotFound}
}

func (s *service) checkRoot(ctx context.Context) error {
	root, err := s.lookUp(ctx, "")
	if err == nil && !root.isDir {
		return &remote.StatusError{Status: http.StatusNotFound, Kind: store.ErrNoBucket, Reason: "no such directory"}
	}
	return err
}
