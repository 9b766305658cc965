// Package erasuretest merges and erases entries step by step, for tests of the writers that come afterwards.
package erasuretest

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// Keyed returns a batch of format 2 with a record for each word, whose key that is. A "-" is a hole.
func Keyed(first int64, words string) segmenttest.Encoded {
	e := segmenttest.Encoded{Magic: 2}
	for i, key := range strings.Fields(words) {
		if offset := first + int64(i); key != "-" {
			e.Records = append(e.Records, kgo.Record{
				Offset: offset, Key: []byte(key), Value: bytes.Repeat([]byte(key), 50),
				Timestamp: time.UnixMilli(segmenttest.BaseTime + offset),
			})
		}
	}
	return e
}

// Partition is a partition of an archive of format 2.
type Partition struct {
	T        testing.TB
	Archive  *manifest.Archive
	Archived *manifest.Partition
	// Keyring may be nil. Encoding is that of new entries and erasure records.
	Keyring  *keys.Keyring
	Encoding entry.Encoding
}

// Manifest loads the manifest.
func (p Partition) Manifest() *manifest.Manifest {
	m, err := p.Archived.Load(p.T.Context())
	require.NoError(p.T, err)
	return m
}

func (p Partition) topic() manifest.Topic {
	return manifest.Topic{Name: p.Archived.Topic, ID: p.Archived.TopicID}
}

func (p Partition) rewriter() *rewrite.Rewriter {
	return &rewrite.Rewriter{
		Archive: p.Archive, Topic: p.topic(), Partition: p.Archived, Keyring: p.Keyring,
		Encrypter: &keys.Encrypter{}, Decoder: segment.NewDecoder(0),
	}
}

func (p Partition) audit() *audit.Audit {
	a, err := audit.Partition(p.T.Context(), p.Archived)
	require.NoError(p.T, err)
	return a
}

// Save stores the record of an erasure of some keys, and returns its key and its filter. It marks no manifest.
func (p Partition) Save(bounds []erasure.Bound, erased ...string) (string, *erasure.Filter) {
	salt := erasure.SaltOf(manifest.ArchiveRecord{}, p.topic())
	var digests []erasure.Digest
	for _, key := range erased {
		digests = append(digests, salt.Key([]byte(key)))
	}
	set := erasure.Keys(salt, digests)
	encryption := erasure.Encryption{To: p.Encoding.EncryptTo, Encrypter: &keys.Encrypter{}}
	key, err := erasure.Save(p.T.Context(), p.Archive, p.topic(), set, bounds, encryption)
	require.NoError(p.T, err)
	return key, set.Below(bounds)
}

// Mark begins an erasure: it stores the record and marks the manifest.
func (p Partition) Mark(erased ...string) (recordKey string, _ *erasure.Filter) {
	m := p.Manifest()
	bounds, err := erasure.BoundsOf(p.T.Context(), p.Archived, m)
	require.NoError(p.T, err)
	key, filter := p.Save(bounds, erased...)
	_, err = p.Archived.Update(p.T.Context(), m, func(e *manifest.Edit) error { return e.MarkErased(erasure.EndOf(bounds)) })
	require.NoError(p.T, err)
	return key, filter
}

// WriteCleaned stores a copy of each entry that the filter or the floor changes, and commits nothing. filter may be nil.
func (p Partition) WriteCleaned(filter segment.Filter) (replacements []rewrite.Replacement) {
	ctx, a, r := p.T.Context(), p.audit(), p.rewriter()
	for i, e := range slices.Concat(a.History, a.Diverged) {
		if e.Kind != manifest.Data {
			continue
		}
		diverged, floor := i >= len(a.History), a.Manifest.RemovedBelow()
		if diverged {
			floor = 0
		}
		part, err := r.Search(ctx, e, filter, floor)
		require.NoError(p.T, err)
		if part.Cleaned.Changed() {
			replacement, err := r.Write(ctx, a.Manifest.Generation, p.Encoding, part)
			require.NoError(p.T, err)
			replacement.Diverged = diverged
			replacements = append(replacements, replacement)
		}
	}
	return replacements
}

// WriteMerged stores the whole history as one entry, and commits nothing.
func (p Partition) WriteMerged() rewrite.Replacement {
	a := p.audit()
	var parts []rewrite.Part
	for _, e := range a.History {
		parts = append(parts, rewrite.Whole(e))
	}
	replacement, err := p.rewriter().Write(p.T.Context(), a.Manifest.Generation, p.Encoding, parts...)
	require.NoError(p.T, err)
	return replacement
}

// Commit makes the replacements.
func (p Partition) Commit(replacements ...rewrite.Replacement) {
	_, err := p.rewriter().Commit(p.T.Context(), p.Manifest(), replacements...)
	require.NoError(p.T, err)
}

// CommitAndDie is Commit by a writer that is killed before it deletes the old objects. It needs a store in memory.
func (p Partition) CommitAndDie(replacements ...rewrite.Replacement) {
	s, old := p.Archive.Store().(*memstoretest.Store), map[string][]byte{}
	for _, key := range s.Keys(p.Archived.Key("0")) {
		old[key] = s.Read(key)
	}
	p.Commit(replacements...)
	for key, data := range old {
		s.Write(key, data)
	}
}

// Erase erases keys from the history and the diverged entries, and returns the key of its record.
func (p Partition) Erase(erased ...string) (recordKey string) {
	key, filter := p.Mark(erased...)
	p.Commit(p.WriteCleaned(filter)...)
	return key
}

// Keys returns the keys of the history's records, with spaces between them.
func (p Partition) Keys() string { return p.KeysOf(p.audit().History...) }

// DivergedKeys is Keys for the diverged entries.
func (p Partition) DivergedKeys() string { return p.KeysOf(p.audit().Diverged...) }

// KeysOf is Keys for some entries, each of which it checks.
func (p Partition) KeysOf(entries ...manifest.Entry) string {
	ctx, decoder := p.T.Context(), segment.NewDecoder(0)
	var found []string
	for _, e := range entries {
		if e.Kind != manifest.Data {
			continue
		}
		checked, err := entry.NewLog(p.Archived, e, p.Keyring).OpenChecked(ctx)
		require.NoError(p.T, err)
		data, err := io.ReadAll(checked)
		require.NoError(p.T, err)
		require.NoError(p.T, checked.Close())
		var r segment.Record
		for b := range segment.Split(data, e.First) {
			require.NoError(p.T, decoder.Records(ctx, b, b.First, b.End, &r, func() bool {
				found = append(found, string(r.Key))
				return true
			}))
		}
	}
	return strings.Join(found, " ")
}
