package webhdfs

import (
	"bytes"
	"context"
	"io"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// badDataNode lets a test take over some of the uploads to a model.
type badDataNode struct {
	fileSystem
	// receive returns nil to pass on what it has left of the content.
	receive  func(attempt int, c *content) error
	attempts int
}

func (d *badDataNode) create(ctx context.Context, path string, c content) error {
	d.attempts++
	if err := d.receive(d.attempts, &c); err != nil {
		return err
	}
	return d.fileSystem.create(ctx, path, c)
}

func openWithDataNode(t *testing.T, m *model, receive func(attempt int, c *content) error) store.Store {
	t.Helper()
	files := &badDataNode{fileSystem: &modelClient{model: m, carry: reliable}, receive: receive}
	s, err := open(t.Context(), files, remote.Config{Name: "model", MaxMemory: parts.Size})
	require.NoError(t, err)
	return s
}

// pacedBody counts the bytes that it has allowed to be sent.
type pacedBody struct {
	io.Reader
	allowed int
}

func (b *pacedBody) Pace() func(int) (int, error) {
	return func(want int) (int, error) {
		want = min(want, 4096)
		b.allowed += want
		return want, nil
	}
}

func TestALongUploadThatBreaksOff(t *testing.T) {
	t.Parallel()
	data := bytes.Repeat([]byte("0123456789"), parts.Size/10+1000)
	breaksAfter := func(n int64, then error) func(int, *content) error {
		return func(attempt int, c *content) error {
			if attempt > 1 {
				return then
			}
			_, _ = io.CopyN(io.Discard, c.body, n)
			return errBroken
		}
	}
	for name, c := range map[string]struct {
		receive func(int, *content) error
		want    error
	}{
		"starts again within its first part": {breaksAfter(8192, nil), nil},
		"fails after its first part":         {breaksAfter(parts.Size+1, nil), store.ErrUnavailable},
		"finds a reason that was lost":       {breaksAfter(parts.Size+1, refusal(store.ErrFull, "")), store.ErrFull},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel(1000)
				s, body := openWithDataNode(t, m, c.receive), &pacedBody{Reader: bytes.NewReader(data)}
				require.ErrorIs(t, s.Put(t.Context(), "dir/key", body, 1<<30), c.want)
				if c.want == nil {
					require.True(t, bytes.Equal(data, m.find("dir/key").data))
					require.Equal(t, len(data)+8192, body.allowed, "what is sent again passes the pace again")
					require.NoError(t, s.Delete(t.Context(), "dir/key"))
				}
				require.Empty(t, m.names(""))
				// The pool has one part, so this would wait forever for one that was not released.
				_ = s.Put(t.Context(), "next", bytes.NewReader(data), 1<<30)
			})
		})
	}
}

func TestALongUploadIsNotSentAgainForALostAnswer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m, seen := newModel(1000), map[string]int{}
		s := m.connect(t, func(op string, apply func() error) error {
			seen[op]++
			if (op == "list" || op == "rename") && seen[op] == 1 {
				return answerLost(nil, 0, apply)
			}
			return apply()
		})
		require.NoError(t, s.Put(t.Context(), "key", bytes.NewReader(make([]byte, parts.Size+1)), 1<<30))
		require.Equal(t, 2, seen["create"], "the upload, and the empty file that confirms its rename")
		require.Equal(t, []string{"key"}, m.names(""))
	})
}

// A NameNode that is cut off from its journal shows a rename, does not answer for it, and then gives way
// to one that never had it. It confirms no later change either.
func TestARenameThatAFailoverTakesBackIsMadeAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newModel(1000)
		var failOver func()
		s := m.connect(t, func(op string, apply func() error) error {
			switch {
			case op == "rename" && failOver == nil:
				before := maps.Clone(m.root.children)
				failOver = sync.OnceFunc(func() { m.root.children = before })
				return answerLost(nil, 0, apply)
			case op == "create" && failOver != nil:
				failOver()
			}
			return apply()
		})
		require.NoError(t, s.Put(t.Context(), "key", bytes.NewReader(make([]byte, parts.Size+1)), 1<<30))
		failOver()
		require.Equal(t, []string{"key"}, m.names(""))
		require.Len(t, m.find("key").data, parts.Size+1)
	})
}

func TestAFileThatWasCutShortIsWrittenAgain(t *testing.T) {
	t.Parallel()
	m := newModel(1000)
	s := openWithDataNode(t, m, func(attempt int, c *content) error {
		if attempt == 1 {
			c.body = io.LimitReader(c.body, 2)
		}
		return nil
	})
	require.NoError(t, s.Put(t.Context(), "key", strings.NewReader("whole"), 5))
	require.Equal(t, "whole", string(m.find("key").data))
}

func TestAClusterThatTakesNoSmallBlocks(t *testing.T) {
	t.Parallel()
	var asked []int64
	s := openWithDataNode(t, newModel(1000), func(_ int, c *content) error {
		asked = append(asked, c.blockSize)
		if c.blockSize != 0 {
			return refusal(nil, "less than configured minimum value dfs.namenode.fs-limits.min-block-size=4194304")
		}
		return nil
	})
	for _, key := range []string{"a", "b"} {
		_, err := s.PutIf(t.Context(), key, []byte("record"), store.Absent)
		require.NoError(t, err)
	}
	require.Equal(t, []int64{smallBlock, 0, 0}, asked)
}
