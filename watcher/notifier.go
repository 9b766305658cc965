package watcher

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// Notifier hints at which directories have changed. Hints can be lost, so its
// user must also look for itself from time to time.
type Notifier struct {
	events *fsnotify.Watcher // nil if the system refused one
	wake   chan struct{}
	reader sync.WaitGroup

	mu      sync.Mutex
	changed map[string]struct{}
	failure error
}

// NewNotifier returns a notifier that watches nothing yet.
func NewNotifier() *Notifier {
	n := &Notifier{wake: make(chan struct{}, 1), changed: map[string]struct{}{}}
	events, err := fsnotify.NewWatcher()
	if err != nil {
		n.note("", fmt.Errorf("watch for changes: %w", err))
		return n
	}
	n.events = events
	n.reader.Go(n.read)
	return n
}

// Watch adds a log directory, or a partition's.
func (n *Notifier) Watch(dir string) {
	if n.events == nil {
		return
	}
	names := onlyOps(fsnotify.WithBufferSize(0), fsnotify.Create|fsnotify.Remove|fsnotify.Rename)
	if err := n.events.AddWith(dir, names); err != nil {
		n.note("", fmt.Errorf("watch %s: %w", dir, err))
	}
}

// onlyOps makes an option, of the type of the one given, that subscribes to
// just these events. Without it every append by the broker queues an event and
// wakes this process. fsnotify has the setting and does not export it, so this
// sets the field; should the field go, the option does nothing and a test fails.
func onlyOps[Options any, Option ~func(*Options)](_ Option, ops fsnotify.Op) Option {
	return func(options *Options) {
		if field := reflect.ValueOf(options).Elem().FieldByName("op"); field.IsValid() && field.Type() == reflect.TypeOf(ops) {
			*(*fsnotify.Op)(field.Addr().UnsafePointer()) = ops
		}
	}
}

// Unwatch removes a directory, if it is still watched.
func (n *Notifier) Unwatch(dir string) {
	if n.events != nil {
		_ = n.events.Remove(dir) // the watch ends by itself when the directory goes
	}
}

// Wake receives when Changes has something to tell.
func (n *Notifier) Wake() <-chan struct{} { return n.wake }

// Changes returns the directories that changed since the last call. An error
// says why some may be missing.
func (n *Notifier) Changes() (dirs []string, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	dirs, err = slices.Collect(maps.Keys(n.changed)), n.failure
	clear(n.changed)
	n.failure = nil
	return dirs, err
}

// Close ends all watches.
func (n *Notifier) Close() {
	if n.events != nil {
		_ = n.events.Close()
		n.reader.Wait()
	}
}

func (n *Notifier) read() {
	for {
		select {
		case event, ok := <-n.events.Events:
			if !ok {
				return
			}
			if isRelevant(filepath.Base(event.Name)) {
				n.note(filepath.Dir(event.Name), nil)
			}
		case err, ok := <-n.events.Errors:
			if !ok {
				return
			}
			// fsnotify ends the watch of a directory that is renamed, and complains
			// if its removal has ended it first. Kafka deletes a partition so.
			if !errors.Is(err, syscall.EINVAL) {
				n.note("", err)
			}
		}
	}
}

// isRelevant picks partitions, segments, and the file that a new leader rewrites.
func isRelevant(name string) bool {
	_, isPartition := parseName(name)
	return isPartition || strings.Contains(name, ".log") || name == metadataFile || name == epochsFile
}

func (n *Notifier) note(dir string, failure error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if failure != nil {
		n.failure = failure
	} else {
		n.changed[dir] = struct{}{}
	}
	select {
	case n.wake <- struct{}{}:
	default:
	}
}
