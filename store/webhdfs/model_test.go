package webhdfs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

var errBroken = errors.New("the connection broke")

// model is a NameNode's names and its files' bytes, in memory. Each request is one step, as in HDFS.
type model struct {
	pageSize int
	// onReplace sees each rename, before it is made.
	onReplace func(old file, renamed *inode)

	mu     sync.Mutex
	root   *inode
	lastID int64
}

type inode struct {
	id, modified int64
	data         []byte
	children     map[string]*inode // nil for a file
}

func (n *inode) file(name string) file {
	if n == nil {
		return file{}
	}
	return file{
		name: name, id: n.id, modified: n.modified, size: int64(len(n.data)),
		isDir: n.children != nil, children: len(n.children),
	}
}

func newModel(pageSize int) *model {
	return &model{pageSize: pageSize, root: &inode{id: 1, children: map[string]*inode{}}, lastID: 1}
}

func (m *model) find(path string) *inode {
	n := m.root
	for name := range strings.SplitSeq(path, "/") {
		if n != nil && name != "" {
			n = n.children[name]
		}
	}
	return n
}

func (m *model) add(path string, isDir bool) *inode {
	if n := m.find(path); n != nil {
		return n
	}
	dir, name := splitPath(path)
	parent := m.add(dir, true)
	m.lastID++
	n := &inode{id: m.lastID, modified: time.Now().UnixMilli()}
	if isDir {
		n.children = map[string]*inode{}
	}
	parent.children[name] = n
	return n
}

func (m *model) names(dir string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.find(dir).children))
}

// network carries one request. It may call apply at once, later, twice or never.
type network func(op string, apply func() error) error

func reliable(_ string, apply func() error) error { return apply() }

// connect opens the store as one more process would.
func (m *model) connect(t *testing.T, carry network) store.Store {
	t.Helper()
	files := &modelClient{model: m, carry: reliable}
	s, err := open(t.Context(), files, remote.Config{Name: "model"})
	require.NoError(t, err)
	files.carry = carry
	return s
}

type modelClient struct {
	*model
	carry network
}

func (c *modelClient) step(op string, do func() error) error {
	return c.carry(op, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		return do()
	})
}

// ask is step for a request that changes nothing, about a path that must exist.
func ask[T file | page | []byte](c *modelClient, op, path string, answer func(*inode) T) (T, error) {
	answers := make(chan T, 2)
	err := c.step(op, func() error {
		n := c.find(path)
		if n == nil {
			return refusal(store.ErrNotFound, "")
		}
		answers <- answer(n)
		return nil
	})
	if err != nil {
		var none T
		return none, err
	}
	return <-answers, nil
}

func (c *modelClient) status(_ context.Context, path string) (file, error) {
	return ask(c, "status", path, func(n *inode) file { return n.file("") })
}

func (c *modelClient) list(_ context.Context, dir, after string) ([]file, bool, error) {
	p, err := ask(c, "list", dir, func(n *inode) (p page) {
		if n.children == nil {
			return page{files: []file{n.file("")}}
		}
		signed := func(name string) string { // Flipping the top bit turns Go's order into Java's.
			flipped := []byte(name)
			for i := range flipped {
				flipped[i] ^= 0x80
			}
			return string(flipped)
		}
		byOrder := map[string]file{}
		for name, child := range n.children {
			if signed(name) > signed(after) {
				byOrder[signed(name)] = child.file(name)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(byOrder)) {
			if len(p.files) == c.pageSize {
				p.next = key
				break
			}
			p.files = append(p.files, byOrder[key])
		}
		return p
	})
	return p.files, p.next != "", err
}

func (c *modelClient) open(_ context.Context, path string, span remote.Span) (io.ReadCloser, int64, error) {
	data, err := ask(c, "open", path, func(n *inode) []byte {
		size := int64(len(n.data))
		return n.data[min(span.Offset, size):min(span.Offset+span.Length, size)]
	})
	return io.NopCloser(bytes.NewReader(data)), int64(len(data)), err
}

// create takes two steps, as a DataNode does, and leaves half of the bytes after the first.
func (c *modelClient) create(_ context.Context, path string, content content) error {
	data, err := io.ReadAll(content.body)
	if err != nil {
		return err
	}
	err = c.step("create", func() error {
		if c.find(path) != nil {
			return refusal(nil, "FileAlreadyExistsException")
		}
		c.add(path, false).data = data[:len(data)/2]
		return nil
	})
	if err != nil {
		return err
	}
	return c.step("close", func() error {
		n := c.find(path)
		if n == nil {
			return refusal(store.ErrNotFound, "")
		}
		n.data = data
		return nil
	})
}

func (c *modelClient) replace(_ context.Context, from, to string) error {
	return c.step("rename", func() error {
		n := c.find(from)
		if n == nil {
			return refusal(store.ErrNotFound, "")
		}
		if c.onReplace != nil {
			c.onReplace(c.find(to).file(""), n)
		}
		dir, name := splitPath(from)
		delete(c.find(dir).children, name)
		dir, name = splitPath(to)
		c.find(dir).children[name] = n
		return nil
	})
}

func (c *modelClient) remove(_ context.Context, path string) error {
	return c.step("delete", func() error {
		if n := c.find(path); n == nil || len(n.children) > 0 {
			return refusal(store.ErrNotFound, "")
		}
		dir, name := splitPath(path)
		delete(c.find(dir).children, name)
		return nil
	})
}

func (*modelClient) makeRoot(context.Context) error { return nil }
