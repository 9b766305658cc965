package repair

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var (
	encoded   = []string{manifest.Zstd, manifest.Age, manifest.ZstdAge}
	encrypted = encoded[1:]
)

func noKey(o *Options) { o.Keyring = &keys.Keyring{} }

// requireRefused checks that a repair, and its dry run, fail with some words and write nothing.
func (f *fixture) requireRefused(o Options, words ...string) {
	f.Helper()
	before := f.contents()
	for _, o.DryRun = range []bool{true, false} {
		summary, notes := f.run(f.Context(), o)
		require.Equal(f, 1, summary.Failed, notes)
		for _, word := range words {
			require.Contains(f, notes, word)
		}
		require.NotContains(f, notes, "gap")
		require.Equal(f, before, f.contents())
	}
}

func (f *fixture) flip(key string, position int) {
	data := f.store.Read(key)
	data[(position+len(data))%len(data)] ^= 1
	f.store.Write(key, data)
}

func (f *fixture) format() int {
	archive, err := manifest.Open(f.Context(), f.store, "c")
	require.NoError(f, err)
	return archive.Format()
}

func TestEntriesAreRebuiltAsTheyWereWritten(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200, 300)
		f.add(300, st.Run(300, 400, 10), st.Txn(7, 400, 410), st.Marker(7, 410, st.Abort))
		history, before, format, recipients := f.audit().History, f.contents(), f.format(), f.topic().Recipients
		for i, e := range history {
			encoding := f.encodings[i%len(f.encodings)]
			require.Equal(t, []bool{encoding.Compress, !encoding.EncryptTo.IsZero()}, []bool{e.Compressed(), e.Encrypted()})
		}
		f.keepOnlyLogs()
		f.repair()
		for i, e := range f.audit().History {
			require.Equal(t, history[i].Objects(), e.Objects())
			require.Equal(t, history[i].Stored, e.Stored)
		}
		require.Len(t, f.contents(), len(before))
		require.Equal(t, []int{format, format, format}, []int{f.format(), f.manifest().Format, f.topic().Format})
		require.Equal(t, recipients, f.topic().Recipients)
	})
}

func TestAnyRecordOfFormat2KeepsARebuiltArchiveAtThatFormat(t *testing.T) {
	for name, write := range map[string]func(f *fixture){
		"a manifest": func(f *fixture) { f.partition = f.archive.Partition(f.partition.Partition); f.addRuns(0, 100, 200) },
		"a topic":    func(f *fixture) { f.changeTopic(func(t *manifest.Topic) { t.AddRecipients(f.key.Public) }) },
	} {
		withEncoding(t, "plain", func(t *testing.T, f *fixture) {
			f.addRuns(0, 0, 100)
			require.NoError(t, f.archive.Upgrade(t.Context()))
			write(f)
			f.store.Remove(layout.ArchiveKey("c"))
			f.repair()
			require.Equal(t, manifest.Format2, f.format(), name)
		})
	}
}

func TestAnArchiveRecordFromBeforeAnUpgradeIsReported(t *testing.T) {
	withEncoding(t, manifest.Zstd, func(_ *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		_, err := f.archive.Update(f.Context(), func(r *manifest.ArchiveRecord) error { r.Format = manifest.Format1; return nil })
		require.NoError(f, err)
		f.requireRefused(Options{}, "older version", "sediment upgrade")
	})
}

func TestATopicRegainsItsRecipientsWithNoKey(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture){
		"lost":     func(f *fixture) { f.store.Remove(layout.TopicKey("c", "t", st.TopicID)) },
		"put back": func(f *fixture) { f.changeTopic(func(t *manifest.Topic) { t.Recipients = nil }) },
	} {
		for _, isQuick := range []bool{false, true} {
			withEncoding(t, mixed, func(t *testing.T, f *fixture) {
				f.addRuns(0, 0, 100, 200, 300)
				spoil(f)
				f.repair(noKey, func(o *Options) { o.Quick = isQuick })
				require.ElementsMatch(t, []string{f.key.Public, f.escrow.Public}, f.topic().Recipients, name)
				require.True(t, f.topic().Hold)
			})
		}
	}
}

func TestWhatNeedsNoReadingIsRepairedWithNoKey(t *testing.T) {
	withEncoding(t, mixed, func(t *testing.T, f *fixture) {
		entries := f.addRuns(1, 0, 100, 200, 300, 400, 500, 600, 700, 800)
		f.truncate(750)
		summary, notes := f.run(t.Context(), Options{Keyring: &keys.Keyring{}})
		require.Empty(t, notes)
		require.Equal(t, 4, summary.Locked)

		f.store.Remove(f.partition.Key(entries[1].Stem+layout.TimeIndexSuffix), f.logKey(entries[2]))
		f.repair(noKey)
		require.Equal(t, "0-100 100-200 gap:200-300 300-400 400-500 500-600 600-700 700-750 | 750: 700-800", f.shape())
	})
}

func TestAPartitionThatNeedsAKeyIsLeftAsItIs(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture, e manifest.Entry){
		"its manifest is lost": func(f *fixture, _ manifest.Entry) { f.store.Remove(f.manifestKey()) },
		"its table is lost":    func(f *fixture, e manifest.Entry) { f.store.Remove(f.partition.Key(e.Stem + layout.BatchesSuffix)) },
		"its table is changed": func(f *fixture, e manifest.Entry) { f.flip(f.partition.Key(e.Stem+layout.BatchesSuffix), 0) },
		"it is changed":        func(f *fixture, e manifest.Entry) { f.flip(f.logKey(e), -1) },
	} {
		t.Run(name, func(t *testing.T) {
			withEncoding(t, mixed, func(t *testing.T, f *fixture) {
				entries := f.addRuns(0, 0, 100, 200, 300)
				f.store.Remove(f.partition.Key(entries[0].Stem + layout.TimeIndexSuffix))
				spoil(f, entries[2])
				for _, keyring := range []*keys.Keyring{{}, keystest.New(t).Keyring} {
					f.requireRefused(Options{Keyring: keyring}, f.logKey(entries[2]), f.key.Public, f.escrow.Public)
				}
				f.repair()
			})
		})
	}
}

func TestAnUploadUnderWayNeedsNoKey(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		e, transactions := f.upload(100, st.Run(100, 200, 10))
		time.AfterFunc(uploadWait/2, func() {
			f.edit(func(edit *manifest.Edit) error { _, err := edit.Add(t.Context(), e, transactions); return err })
		})
		summary, notes := f.run(t.Context(), Options{Keyring: &keys.Keyring{}})
		require.Empty(t, notes)
		require.Zero(t, summary.Changed)
	})
}

// needCopy leaves an object of offsets 100 to 300, of which the history lacks those from 200 on.
func (f *fixture) needCopy() manifest.Entry {
	e, _ := f.upload(100, st.Run(100, 300, 10))
	f.addRuns(0, 0, 200)
	return e
}

func TestAPlainObjectOfAnEncryptedTopicIsNotCopiedInTheClear(t *testing.T) {
	none := func(string) keys.Recipients { return keys.Recipients{} }
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		source := f.needCopy()
		require.NoError(t, f.archive.Upgrade(t.Context()))
		f.changeTopic(func(t *manifest.Topic) { t.AddRecipients(f.key.Public) })
		f.requireRefused(Options{}, f.logKey(source), "--encrypt-to")

		both, err := keys.ParseRecipients(f.key.Public, f.escrow.Public)
		require.NoError(t, err)
		f.repair(func(o *Options) { o.EncryptTo = func(string) keys.Recipients { return both } })
		require.Equal(t, manifest.Age, f.audit().History[1].Encoding)
	})
	// Only the objects show that it is encrypted.
	withEncoding(t, mixed, func(t *testing.T, f *fixture) {
		f.needCopy()
		f.addRuns(0, 300, 400)
		f.store.Remove(layout.TopicKey("c", "t", st.TopicID))
		summary, notes := f.run(t.Context(), Options{EncryptTo: none})
		require.Equal(t, 1, summary.Failed, notes)
		require.Equal(t, "0-200 gap:200-300 300-400", f.shape())
	})
}

func TestACopyHasTheEncodingAndTheRecipientsOfItsSource(t *testing.T) {
	withEncodings(t, encoded, func(t *testing.T, f *fixture) {
		source, other := f.needCopy(), keystest.New(t)
		f.repair(func(o *Options) { o.EncryptTo = func(string) keys.Recipients { return other.Recipients } })
		require.Equal(t, "0-200 200-300", f.shape())
		copied := f.audit().History[1]
		require.Equal(t, source.Encoding, copied.Encoding)
		require.NotContains(t, f.topic().Recipients, other.Public)
		require.Equal(t, copied.Encrypted(), len(entry.Verify(t.Context(), f.partition, copied, other.Keyring)) > 0)
	})
}

func TestACopyIsRefusedRatherThanLoseARecipient(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		var public []string
		for _, key := range []*keystest.Key{&f.key, &f.escrow} {
			identity, err := age.GenerateHybridIdentity()
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(key.File, []byte(identity.String()), 0o600))
			key.Keyring, err = keys.NewKeyring(key.File)
			require.NoError(t, err)
			public = append(public, identity.Recipient().String())
			key.Recipients, err = keys.ParseRecipients(identity.Recipient().String())
			require.NoError(t, err)
			key.Public = key.Recipients.Names()[0]
			f.changeTopic(func(t *manifest.Topic) { t.AddRecipients(key.Public) })
		}
		both, err := keys.ParseRecipients(public...)
		require.NoError(t, err)
		f.encodings = []entry.Encoding{{EncryptTo: both}}
		f.needCopy()
		f.requireRefused(Options{EncryptTo: func(string) keys.Recipients { return f.key.Recipients }}, f.escrow.Public, "--encrypt-to")
		f.repair(func(o *Options) { o.EncryptTo = func(string) keys.Recipients { return both } })
		f.requireBytes(st.Run(0, 300, 10))
	})
}

func (f *fixture) logCount() int {
	return len(slices.DeleteFunc(f.store.Keys(""), func(key string) bool { return !isLog(key) }))
}

// shareTwice leaves one object to two diverged entries and a head, which it returns.
func (f *fixture) shareTwice() manifest.Entry {
	f.add(0, st.Run(0, 100, 10).InEpoch(1))
	f.add(100, st.Run(100, 200, 10).InEpoch(1))
	f.truncate(170)
	f.addRuns(2, 170, 220)
	time.Sleep(time.Hour)
	head := f.truncate(150)
	f.addRuns(3, 150, 250)
	return head
}

// dropDiverged removes the divergences that are at least so old.
func (f *fixture) dropDiverged(age time.Duration) {
	f.edit(func(edit *manifest.Edit) error {
		return edit.DropDiverged(f.Context(), func(d manifest.Divergence) bool { return time.Since(d.Time) >= age })
	})
}

func TestEntriesThatShareAnObject(t *testing.T) {
	want := []st.Piece{st.Run(0, 150, 10).InEpoch(1), st.Run(150, 250, 10).InEpoch(3)}
	for name, age := range map[string]time.Duration{"all": 2 * time.Hour, "two heads": time.Hour, "one head": 0} {
		each := func(what string, test func(t *testing.T, f *fixture, head manifest.Entry)) {
			t.Run(name+", "+what, func(t *testing.T) {
				withEncoding(t, manifest.ZstdAge, func(t *testing.T, f *fixture) {
					head := f.shareTwice()
					f.dropDiverged(age)
					test(t, f, head)
				})
			})
		}
		each("sound", func(t *testing.T, f *fixture, _ manifest.Entry) {
			before := f.contents()
			require.Empty(t, f.repair()+f.repair(quick)+f.repair(noKey)+f.repair(quick, noKey))
			require.Equal(t, before, f.contents())
		})
		each("indexes lost", func(t *testing.T, f *fixture, head manifest.Entry) {
			before := f.contents()
			f.store.Remove(f.store.Keys(f.partition.Key(head.Stem))...)
			require.Contains(t, f.repair(quick), "3 indexes")
			require.Equal(t, before, f.contents())
		})
		for what, prefix := range map[string]string{"manifest lost": layout.ManifestName, "pages lost": "page-"} {
			each(what, func(t *testing.T, f *fixture, head manifest.Entry) {
				logs := f.logCount()
				f.store.Remove(f.store.Keys(f.partition.Key(prefix))...)
				notes := f.repair()
				require.NotContains(t, notes, "damaged: ")
				f.requireBytes(want...)
				require.Equal(t, logs, f.logCount(), "a head is not copied")
				require.Equal(t, head.LogName(), f.audit().History[1].LogName())
				if age > 0 {
					require.Regexp(t, `150: 100-(170|200)`, f.shape())
				}
			})
		}
		each("damaged", func(t *testing.T, f *fixture, head manifest.Entry) {
			intact := f.store.Read(f.logKey(head))
			f.flip(f.logKey(head), -1)
			f.repair()
			require.True(t, strings.HasPrefix(f.shape(), "0-100 gap:100-150 150-250"), f.shape())
			require.Equal(t, 1, strings.Count(f.shape(), "damaged"))
			f.store.Write(f.logKey(head), intact)
			f.repair()
			f.requireBytes(want...)
		})
	}
}

func TestWhatIsSalvagedOfAHeadEndsWhereTheHeadDid(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		f.add(0, large(20))
		f.flip(f.logKey(f.truncate(5)), -1)
		f.repair()
		require.Equal(t, "0-5 | damaged: 0-20", f.shape())
	})
}

func TestAHeadsIndexesAreNotTakenForALostEntry(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		f.addRuns(1, 0, 100, 200)
		f.truncate(150)
		f.truncate(50)
		f.addRuns(2, 50, 80)
		f.store.Remove(f.manifestKey())
		require.NotContains(t, f.repair(), "only its indexes are left")
		require.Equal(t, "0-50 50-80 | 50: 0-100 100-200", f.shape())
	})
	// These reach further than the object that starts where they do.
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		f.upload(0, st.Run(0, 100, 10))
		f.store.Remove(f.manifestKey(), f.logKey(f.addRuns(0, 0, 200)[0]))
		f.repair()
		require.Equal(t, "0-100 gap:100-200", f.shape())
	})
}

// large returns batches of one record and 32 KiB each, which shrink to about a fifth.
func large(count int64) (batches st.Batches) {
	random := rand.NewChaCha8([32]byte{})
	for offset := range count {
		value := make([]byte, 32<<10)
		_, _ = random.Read(value[:6<<10])
		batches = append(batches, st.Batch{First: offset, End: offset + 1, Value: value})
	}
	return batches
}

func TestTheSoundFramesAndChunksOfAnObjectAreSalvaged(t *testing.T) {
	const count, chunk = 130, 64<<10 + 16
	batches := large(count)
	for name, c := range map[string]struct {
		spoil func(data []byte, header int) []byte
		// The history must have the batches before head, and the last so many.
		head, tail int64
	}{
		"changed":         {func(data []byte, _ int) []byte { data[len(data)/3]++; return data }, 30, 60},
		"changed its end": {func(data []byte, _ int) []byte { data[len(data)-1]++; return data }, 90, 0},
		"cut":             {func(data []byte, _ int) []byte { return data[:len(data)*3/4] }, 60, 0},
		"cut at a chunk":  {func(data []byte, header int) []byte { return data[:header+4*chunk] }, 7, 0},
		"reordered": {func(data []byte, header int) []byte {
			at := header + 4*chunk
			return slices.Concat(data[:at], data[at+chunk:at+2*chunk], data[at:at+chunk], data[at+2*chunk:])
		}, 7, 30},
	} {
		t.Run(name, func(t *testing.T) {
			withEncodings(t, encoded, func(t *testing.T, f *fixture) {
				e := f.add(0, batches)
				intact := f.store.Read(f.logKey(e))
				f.store.Write(f.logKey(e), c.spoil(slices.Clone(intact), int(e.Stored.Header.Size)))
				summary, notes := f.run(t.Context(), Options{})
				require.Zero(t, summary.Failed, notes)
				require.Contains(t, notes, "damaged: "+f.logKey(e))
				f.requireWhole()
				require.Contains(t, f.shape(), fmt.Sprintf("| damaged: 0-%d", count))
				f.requireSalvaged(batches, e.Encoding, c.head, c.tail)

				summary, notes = f.run(t.Context(), Options{Keyring: &keys.Keyring{}})
				require.Zero(t, summary.Changed+summary.Failed, notes)
				f.dropDiverged(0)
				require.NotContains(t, f.store.Keys(""), f.logKey(e))
			})
		})
	}
}

func (f *fixture) requireSalvaged(batches st.Batches, encoding string, head, tail int64) {
	f.Helper()
	var want st.Batches
	for _, e := range f.audit().History {
		if e.Kind == manifest.Data {
			want = append(want, batches[e.First:e.End]...)
			require.Equal(f, encoding, e.Encoding)
		} else {
			require.Equal(f, manifest.Gap, e.Kind)
			require.True(f, e.First >= head && e.End <= int64(len(batches))-tail, f.shape())
		}
	}
	require.GreaterOrEqual(f, int64(len(want)), head+tail, f.shape())
	f.requireBytes(want)
}

func TestFramesLeadPastDamageWithNoIndex(t *testing.T) {
	withEncodings(t, []string{manifest.Zstd, manifest.ZstdAge}, func(_ *testing.T, f *fixture) {
		batches := large(80)
		e := f.add(0, batches)
		f.flip(f.logKey(e), int(e.Stored.Size/3))
		f.keepOnlyLogs()
		f.repair()
		f.requireSalvaged(batches, e.Encoding, 7, 5)
	})
}

func TestAnObjectOfAnotherEntryIsDamage(t *testing.T) {
	for name, first := range map[string]int64{"the same offsets": 100, "later ones": 110, "earlier ones too": 90} {
		t.Run(name, func(t *testing.T) {
			withEncodings(t, encoded, func(t *testing.T, f *fixture) {
				key := f.logKey(f.addRuns(0, 0, 100, 200, 300)[1])
				value := bytes.Repeat([]byte("other"), 20)
				other, _ := f.upload(first, st.Batch{First: first, End: first + 10, Value: value}, st.Batch{First: first + 10, End: 200, Value: value})
				intact := f.store.Read(key)
				f.store.Write(key, f.store.Read(f.logKey(other)))
				f.store.Remove(f.store.Keys(f.partition.Key(other.Stem))...)
				require.Contains(t, f.repair(), "not the object that was written")
				require.Equal(t, "0-100 gap:100-200 200-300 | damaged: 100-200", f.shape())

				f.store.Write(key, intact)
				f.repair()
				require.Equal(t, "0-100 100-200 200-300", f.shape())
			})
		})
	}
}

func TestAChangedKeyStanzaIsDamageWhereThatIsCertain(t *testing.T) {
	for _, withManifest := range []bool{true, false} {
		withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
			key := f.logKey(f.addRuns(0, 0, 100, 200, 300)[1])
			f.store.Write(key, bytes.ReplaceAll(f.store.Read(key), []byte("-> X25519"), []byte("-> X25518")))
			if withManifest {
				f.repair(noKey)
			} else {
				f.store.Remove(f.manifestKey())
				f.repair()
			}
			require.Contains(t, f.shape(), "0-100 gap:100-200 200-300 | damaged: 100-")
		})
	}
}

func TestAnUnnamedCopyMakesUpForADamagedObject(t *testing.T) {
	withEncodings(t, encrypted, func(_ *testing.T, f *fixture) {
		f.flip(f.logKey(f.addRuns(0, 0, 100)[0]), -1)
		f.upload(0, st.Run(0, 100, 10))
		f.repair()
		f.requireBytes(st.Run(0, 100, 10))
	})
}

func TestAStoreThatFailsIsNeverTakenForADamagedFrameOrChunk(t *testing.T) {
	withEncodings(t, encoded, func(t *testing.T, f *fixture) {
		e := f.add(0, large(40))
		for _, cut := range []int64{0, 1} {
			f.store.Write(f.logKey(e), f.store.Read(f.logKey(e))[:e.Stored.Size-cut])
			f.store.Before(nil)
			f.store.ResetCounts()
			_, undisturbed := f.run(t.Context(), Options{DryRun: true})
			for failing := range f.store.Count(memstoretest.GetRange) {
				var requests atomic.Int64
				f.store.Before(func(_ context.Context, op memstoretest.Op, _ string) error {
					if op == memstoretest.GetRange && requests.Add(1) == int64(failing+1) {
						return context.DeadlineExceeded
					}
					return nil
				})
				summary, notes := f.run(t.Context(), Options{DryRun: true})
				require.True(t, summary.Failed == 1 || notes == undisturbed, notes)
			}
		}
	})
}

// No checksum covers an offset, so only what stands in for the lost chunk keeps the batch from getting another.
func TestABatchWhoseOffsetIsInADamagedChunkIsNotSalvaged(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		const chunk = 64 << 10
		first := st.Batch{Value: make([]byte, chunk/2)}
		first.Value = make([]byte, len(first.Value)+chunk-7-len(first.Bytes()))
		require.Len(t, first.Bytes(), chunk-7)
		e := f.add(0, first, st.Records(0x105, 0x106))
		f.flip(f.logKey(e), int(e.Stored.Header.Size))
		f.repair()
		require.Equal(t, "gap:0-262 | damaged: 0-262", f.shape())
	})
}
