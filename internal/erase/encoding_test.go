package erase_test

import (
	"errors"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/manifest"
)

// rotated has a plain entry, a compressed one, and one for each of two keys.
func rotated(t *testing.T) (f fixture, old, current keystest.Key) {
	f, old, current = newFixture(t), keystest.New(t), keystest.New(t)
	for i, encoding := range []entry.Encoding{{}, {Compress: true}, {Compress: true, EncryptTo: old.Recipients}, {EncryptTo: current.Recipients}} {
		f.Encoding = encoding
		f.add(2*int64(i), "x a")
	}
	var err error
	f.Keyring, err = keys.NewKeyring(old.File, current.File)
	require.NoError(t, err)
	return f, old, current
}

// encodings returns each entry's, and then its recipients.
func (f fixture) encodings() (all []string) {
	for _, e := range f.Manifest().Entries {
		label, err := entry.NewLog(f.Archived, e, nil).Label(f.T.Context())
		require.Equal(f.T, e.Encrypted(), err == nil)
		all = append(append(all, e.Encoding), label.Recipients...)
	}
	return all
}

func (f fixture) recordOpensWith(keyring *keys.Keyring) bool {
	filter, err := erasure.Loader{Keyring: keyring}.Load(f.T.Context(), f.Archived, f.Manifest().ErasedBelow)
	require.NoError(f.T, err)
	return filter.Check(0, 0) == nil
}

func TestNoCopyIsLessCompressedOrEncryptedThanItsEntry(t *testing.T) {
	f, old, current := rotated(t)
	f.mustErase()
	require.Equal(t, "a", f.stored())
	require.Equal(t, []string{"age", current.Public, "zst.age", current.Public, "zst.age", old.Public, "age", current.Public}, f.encodings())
	require.Equal(t, []bool{false, true}, []bool{f.recordOpensWith(old.Keyring), f.recordOpensWith(current.Keyring)})
}

func TestTheSettingsChooseTheEncodingOfTheCopies(t *testing.T) {
	f, _, _ := rotated(t)
	job, next := f.job(), keystest.New(t)
	job.Encoding = entry.Encoding{Compress: true, EncryptTo: next.Recipients}
	_, err := f.run(job)
	require.NoError(t, err)
	require.Equal(t, []string{"zst.age", next.Public, "zst.age", next.Public, "zst.age", next.Public, "zst.age", next.Public}, f.encodings())
	require.Contains(t, f.topic().Recipients, next.Public)
	require.True(t, f.recordOpensWith(next.Keyring))
}

func TestATopicWithNoEncryptedEntryYetGoesByItsRecord(t *testing.T) {
	source, key := newFixture(t), keystest.New(t)
	source.add(0, "x a")
	f := source.successor("next", false)
	f.add(2, "x b")
	f.updateTopic(func(t *manifest.Topic) { t.AddRecipients(key.Public) })
	f.mustErase()
	require.Equal(t, []string{"age", key.Public}, f.encodings())
	require.Equal(t, []string{""}, source.encodings())
	require.False(t, source.recordOpensWith(nil), "the predecessor's record has the same digests")
}

func TestTheRecordOfACloneIsEncryptedIfItsSourceIs(t *testing.T) {
	source, key := newFixture(t), keystest.New(t)
	source.Keyring, source.Encoding.EncryptTo = key.Keyring, key.Recipients
	source.add(0, "x a")
	f := source.successor("clone", true)
	f.updateTopic(func(t *manifest.Topic) { t.Recipients = nil })
	f.add(2, "x b")
	_, err := f.run(f.job())
	require.ErrorIs(t, err, erase.ErrInSource)
	require.Equal(t, []string{""}, f.encodings())
	require.Equal(t, []bool{false, true}, []bool{f.recordOpensWith(nil), f.recordOpensWith(key.Keyring)})
}

func TestWhatAnErasureCannotDoIsRefusedBeforeAnyChange(t *testing.T) {
	identity, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	postQuantum, err := keys.ParseRecipients(identity.Recipient().String())
	require.NoError(t, err)
	f, old, current := rotated(t)
	refused := func(job erase.Job, want error) {
		t.Helper()
		before := f.contents()
		_, err := f.run(job)
		require.ErrorIs(t, err, want)
		require.Equal(t, before, f.contents())
	}
	for _, keyring := range []*keys.Keyring{nil, old.Keyring, current.Keyring} {
		job := f.job()
		job.Keyring = keyring
		refused(job, entry.ErrNoKey)
	}
	for _, name := range []string{postQuantum.Names()[0], "awskms://alias/archive"} {
		f.updateTopic(func(t *manifest.Topic) { t.Recipients = []string{name, current.Public} })
		refused(f.job(), erase.ErrWhichRecipients)
	}
}

func TestTheHeadOfASharedObjectIsRewrittenForAMatchInItsTail(t *testing.T) {
	for _, tailExpired := range []bool{false, true} {
		f, key, ctx := newFixture(t), keystest.New(t), t.Context()
		f.Keyring, f.Encoding.EncryptTo = key.Keyring, key.Recipients
		f.add(0, "a | x b")
		head, err := f.writer(f.Manifest()).ShareHead(ctx, f.Manifest().Entries[0], 1)
		require.NoError(t, err)
		f.edit(func(e *manifest.Edit) error {
			err := errors.Join(e.Fence(1), e.Truncate(ctx, 1, time.Now()))
			_, addErr := e.Add(ctx, head.Entry, head.Transactions)
			return errors.Join(err, addErr)
		})
		want := "a b"
		if tailExpired {
			want = "a"
			f.edit(func(e *manifest.Edit) error {
				return e.DropDiverged(ctx, func(manifest.Divergence) bool { return true })
			})
		}
		require.Equal(t, "a b x", f.stored())
		f.mustErase()
		require.Equal(t, []string{"a", want}, []string{f.Keys(), f.stored()})
	}
}
