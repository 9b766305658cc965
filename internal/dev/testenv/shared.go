package testenv

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
)

// running is what [Main] must stop.
var running struct {
	sync.Mutex
	inMain bool
	stops  []func()
}

// Main runs a package's tests, then stops the servers that they started. Call
// it from TestMain, which exits with the tests' result when it returns.
// Tests see the test servers' credentials in place of the developer's own.
func Main(m *testing.M) {
	running.inMain = true
	useStoreEnv()
	m.Run()
	running.Lock()
	defer running.Unlock()
	for _, stop := range slices.Backward(running.stops) {
		stop()
	}
}

// shared is a server that all tests of a binary use. Its zero value is ready.
type shared[T any] struct {
	once   sync.Once
	server T
	err    error
}

// get returns the server. The first call runs start with an empty directory;
// [Main] calls the stop that it returns, and removes the directory.
func (s *shared[T]) get(tb testing.TB, start func(dir string) (server T, stop func(), err error)) T {
	tb.Helper()
	if !running.inMain {
		tb.Fatal("this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
	s.once.Do(func() { s.err = s.start(start) })
	if s.err != nil {
		tb.Fatal(s.err)
	}
	return s.server
}

func (s *shared[T]) start(start func(dir string) (T, func(), error)) error {
	dir, err := os.MkdirTemp("", "sediment-test-")
	if err != nil {
		return fmt.Errorf("make a server's directory: %w", err)
	}
	afterTests(func() { _ = os.RemoveAll(dir) })
	server, stop, err := start(dir)
	if err != nil {
		return err
	}
	afterTests(stop)
	s.server = server
	return nil
}

func afterTests(stop func()) {
	running.Lock()
	defer running.Unlock()
	running.stops = append(running.stops, stop)
}
