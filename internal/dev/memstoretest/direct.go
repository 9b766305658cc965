package memstoretest

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/store"
)

// These methods are the test's own way in. They run no hook and are not counted.

// Keys returns the keys that start with prefix, in order.
func (s *Store) Keys(prefix string) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.objects {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Read returns a copy of an object, or nil if there is none.
func (s *Store) Read(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.objects[key].data)
}

// Write sets an object, and gives it a new version.
func (s *Store) Write(key string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(key, data)
}

// Remove deletes objects.
func (s *Store) Remove(keys ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		delete(s.objects, key)
	}
}

// Plant leaves an unfinished upload, as a writer that was killed would.
func (s *Store) Plant(key string) store.Upload {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	upload := store.Upload{Key: key, ID: strconv.Itoa(s.serial)}
	s.uploads = append(s.uploads, upload)
	return upload
}

// SetNow stops the store's clock at a time. The zero time makes it follow the process's again.
func (s *Store) SetNow(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = now
}

// MakeCold moves objects to a cold class, as a lifecycle rule would.
func (s *Store) MakeCold(keys ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if o, ok := s.objects[key]; ok {
			o.cold = true
			s.objects[key] = o
		}
	}
}

// SetWritesCold sets the answer of [Store.WritesCold].
func (s *Store) SetWritesCold(cold bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writesCold = cold
}
