package repair

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var keyed = erasuretest.Keyed

// withErasable runs a test on an archive of format 2, in the clear and encrypted.
func withErasable(t *testing.T, test func(*testing.T, *fixture, erasuretest.Partition)) {
	withEncodings(t, []string{"plain", manifest.ZstdAge}, func(t *testing.T, f *fixture) { test(t, f, f.erasable()) })
}

func (f *fixture) erasable() erasuretest.Partition {
	require.NoError(f, f.archive.Upgrade(f.Context()))
	f.partition = f.archive.Partition(f.partition.Partition)
	return erasuretest.Partition{T: f.T, Archive: f.archive, Archived: f.partition, Keyring: f.key.Keyring, Encoding: f.lastEncoding()}
}

func (f *fixture) logs() []string {
	return slices.DeleteFunc(f.store.Keys(""), func(key string) bool { return !isLog(key) })
}

func (f *fixture) stems() (stems []string) {
	for _, e := range f.audit().History {
		stems = append(stems, e.Stem)
	}
	return stems
}

// confirmed leaves out the doubt about each recovered tail.
func confirmed(notes string) string {
	lines := slices.DeleteFunc(strings.Split(notes, "\n"), func(line string) bool { return strings.Contains(line, "unclean election") })
	return strings.Join(lines, "\n")
}

func TestAnErasedCopyIsPreferredToWhatItReplaced(t *testing.T) {
	for _, policy := range []string{"delete", "compact"} {
		withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
			f.changeTopic(func(t *manifest.Topic) { t.CleanupPolicy = policy })
			f.add(0, keyed(0, "x a"))
			f.add(2, keyed(2, "x x"))
			f.add(4, keyed(4, "b"))
			_, filter := p.Mark("x")
			p.CommitAndDie(p.WriteCleaned(filter)...)
			stems, logs := f.stems(), f.logs()
			f.store.Remove(f.manifestKey())

			notes := f.repair()
			require.Equal(t, stems, f.stems())
			require.Equal(t, logs, f.logs(), "it needs no copy")
			require.Equal(t, "0-2 2-4 4-5", f.shape())
			require.Equal(t, 2, strings.Count(notes, "has erased records, and is not used"))
			require.NotContains(t, confirmed(notes), "doubtful")
			m := f.manifest()
			require.Equal(t, []int64{5, 1, 2}, []int64{m.ErasedBelow, m.Entries[0].Erased, m.Entries[1].Erased})
		})
	}
}

func TestAnErasuresHolesDoNotPassForCompaction(t *testing.T) {
	for name, lose := range map[string]func(*fixture) []string{
		"the manifest":           func(*fixture) []string { return nil },
		"and the topic's record": func(f *fixture) []string { return f.store.Keys(layout.TopicsPrefix("c")) },
		"and the archive's": func(f *fixture) []string {
			return append(f.store.Keys(layout.TopicsPrefix("c")), layout.ArchiveKey("c"))
		},
	} {
		withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
			f.add(0, keyed(0, "x a"))
			f.add(5, keyed(5, "x x"))
			p.Erase("x")
			f.store.Remove(append(lose(f), f.manifestKey())...)
			notes := f.repair()
			require.Equal(t, "0-2 gap:2-5 5-7", f.shape(), name)
			m := f.manifest()
			require.Equal(t, []int64{7, manifest.Format2}, []int64{m.ErasedBelow, int64(m.Format)})
			require.Equal(t, manifest.DeletionsKept, m.Entries[2].Deletions)
			require.Equal(t, name != "the manifest", strings.Contains(notes, "tombstones"), notes)
			require.NotContains(t, notes, "lost with the catalog")
		})
	}
}

func TestARepairNamesOnlyACleanedCopyOfAnOrphan(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "a"))
		f.add(6, keyed(6, "e"))
		f.upload(1, keyed(1, "x b"), keyed(3, "c"))
		f.upload(3, keyed(3, "c"), keyed(4, "x x"))
		f.upload(0, keyed(0, "x x b"))
		p.Erase("x")
		f.upload(7, keyed(7, "x"))
		notes := f.repair()
		require.Equal(t, "0-1 1-4 4-6 6-7 7-8 | 0: 0-3", f.shape())
		require.Equal(t, "a b c e x", p.Keys(), "the last was written after the erasure")
		require.Equal(t, "b", p.DivergedKeys())
		require.Equal(t, 3, strings.Count(notes, "so a copy without them is used; once the hold is released, a sweep deletes"))
		require.False(t, f.manifest().Entries[2].Written().IsZero(), "an entry that has lost its timestamps still ages")
	})
}

func TestAManifestFromBeforeAnErasureBringsNothingBack(t *testing.T) {
	for _, oldObjects := range []bool{false, true} {
		for _, quick := range []bool{false, true} {
			withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
				f.add(0, keyed(0, "x a"))
				f.add(2, keyed(2, "x b"))
				f.divergesFrom(2)
				backup := f.contents()
				p.Erase("x")
				for key, data := range backup {
					if oldObjects || !strings.Contains(key, "/0000") {
						f.store.Write(key, []byte(data))
					}
				}
				f.repair(func(o *Options) { o.Quick = quick })
				require.EqualValues(t, 4, f.manifest().ErasedBelow)
				require.Equal(t, "a b", strings.TrimSpace(p.Keys()+" "+p.DivergedKeys()))
			})
		}
	}
}

func TestAnErasureThatBeginsDuringARepairIsApplied(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "a"))
		f.add(4, keyed(4, "c"))
		f.upload(1, keyed(1, "x y b"))
		p.Erase("y")
		f.store.Before(memstoretest.Once(memstoretest.PutIf, layout.ManifestName, func() error {
			f.store.Before(nil)
			p.Mark("x")
			return nil
		}))
		summary, notes := f.run(t.Context(), Options{})
		require.Zero(t, summary.Failed, notes)
		require.Equal(t, "a b c", p.Keys())
	})
}

func TestObjectsThatCannotBeSearchedAreLeftOut(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(f *fixture, record string)
		want  string
	}{
		"lost":    {func(f *fixture, record string) { f.store.Remove(record) }, "run that erasure again"},
		"damaged": {func(f *fixture, record string) { f.store.Write(record, []byte("{}")) }, "delete it"},
		"locked":  {func(*fixture, string) {}, "no key"},
	} {
		withEncoding(t, "plain", func(t *testing.T, f *fixture) {
			p := f.erasable()
			p.Encoding = entry.Encoding{EncryptTo: f.escrow.Recipients}
			f.add(0, keyed(0, "a"))
			f.add(3, keyed(3, "c"))
			orphan, _ := f.upload(1, keyed(1, "x b"))
			record, _ := p.Mark("x")
			f.upload(4, keyed(4, "d"))
			sound := f.store.Read(record)
			c.spoil(f, record)

			summary, notes := f.run(t.Context(), Options{})
			require.Equal(t, 1, summary.Failed, name)
			require.Regexp(t, orphan.Stem+`.log, which has offsets \[1, 3\), is left out: .*`+c.want, notes)
			require.Equal(t, "0-1 gap:1-3 3-4 4-5", f.shape())

			f.store.Write(record, sound)
			f.repair(func(o *Options) { o.Keyring = f.escrow.Keyring })
			require.Equal(t, "a b c d", p.Keys())
		})
	}
}

func TestACleanedCopyIsReadBackBeforeItIsNamed(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "x a"))
		p.Mark("x")
		f.store.Remove(f.manifestKey())
		f.store.After(func(_ context.Context, op memstoretest.Op, key string) error {
			if op == memstoretest.Put && isLog(key) {
				f.store.Write(key, st.Flip(st.Raw(f.store.Read(key))))
			}
			return nil
		})
		summary, notes := f.run(t.Context(), Options{})
		require.Equal(t, 1, summary.Failed, notes)
		require.Nil(t, f.store.Read(f.manifestKey()))
	})
}

func TestARepairSaysThatErasuresAreLostWithTheCatalog(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "x x"), keyed(2, "a"))
		p.Erase("x")
		f.keepOnlyLogs()
		notes := f.repair()
		require.Contains(t, notes, "any record of an erasure is lost with the catalog")
		require.NotContains(t, notes, "tombstones")
		require.Equal(t, "a", p.Keys())
	})
}

func TestAMergedEntryIsPreferredToItsParts(t *testing.T) {
	for name, after := range map[string]func(f *fixture, putBack func(), parts []manifest.Entry){
		"the manifest is lost": func(f *fixture, _ func(), _ []manifest.Entry) { f.store.Remove(f.manifestKey()) },
		"with one of the parts": func(f *fixture, _ func(), parts []manifest.Entry) {
			f.store.Remove(f.manifestKey(), f.logKey(parts[1]))
		},
		"an older manifest is put back": func(f *fixture, putBack func(), parts []manifest.Entry) {
			putBack()
			f.store.Remove(f.logKey(parts[0]), f.logKey(parts[1]))
		},
	} {
		for _, second := range []int64{2, 5} {
			withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
				parts := []manifest.Entry{f.add(0, keyed(0, "a b"))}
				if second > 2 {
					f.edit(func(e *manifest.Edit) error {
						empty := manifest.Entry{Range: manifest.Range{First: 2, End: second}, Kind: manifest.Empty}
						_, err := e.Add(t.Context(), empty, manifest.Transactions{})
						return err
					})
				}
				parts = append(parts, f.add(second, keyed(second, "c d")))
				putBack := f.backUp()
				p.CommitAndDie(p.WriteMerged())
				merged := f.stems()
				after(f, putBack, parts)
				f.repair()
				require.Equal(t, "a b c d", p.Keys(), name)
				require.Empty(t, f.manifest().Diverged, name)
				if second == 2 || !strings.Contains(name, "put back") { // the empty range of a stored manifest stays
					require.Equal(t, merged, f.stems(), name)
				}
			})
		}
	}
}

func TestACopyInANewEncodingIsPreferred(t *testing.T) {
	for _, from := range []string{"plain", manifest.Age} {
		for range 4 { // their names are in any order
			withEncoding(t, from, func(t *testing.T, f *fixture) {
				p := f.erasable()
				f.add(0, keyed(0, "a b"))
				var err error
				p.Encoding.EncryptTo, err = keys.ParseRecipients(f.key.Public, f.escrow.Public)
				require.NoError(t, err)
				p.CommitAndDie(p.WriteMerged())
				recoded := f.stems()
				f.store.Remove(f.manifestKey())
				f.repair()
				require.Equal(t, recoded, f.stems())
			})
		}
	}
}

func TestALeftoverThatASweepKeepsIsNotSetAside(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "x - a"))
		_, filter := p.Mark("x")
		p.CommitAndDie(p.WriteCleaned(filter)...)
		a := f.audit()
		verdict, err := a.Prover().Judge(t.Context(), a.Unnamed()[slices.IndexFunc(a.Unnamed(), audit.Object.IsLog)])
		require.NoError(t, err)
		require.Equal(t, audit.Uncompacted, verdict.Worth)

		summary, notes := f.run(t.Context(), Options{})
		require.Zero(t, summary.Changed+summary.Failed, notes)
		require.Contains(t, notes, "running the erasure again")
		require.Equal(t, "0-3", f.shape())
	})
}

func TestErasureRecordsAreNeitherForeignNorAnArchive(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		f.add(0, keyed(0, "x a"))
		record := f.erasable().Erase("x")
		require.Empty(t, f.repair())

		f.store.Remove(slices.DeleteFunc(f.store.Keys(""), func(key string) bool { return key == record })...)
		_, err := Run(t.Context(), Options{Store: f.store})
		require.ErrorIs(t, err, manifest.ErrNoArchive)
	})
}

func TestNoKilledRewriteAndNoLostManifestChangesTheRecords(t *testing.T) {
	formats := []st.Encoded{{Magic: 2}, {Magic: 2, Compression: st.Gzip}, {Magic: 1}, {Magic: 1, Compression: st.Xerial}, {Magic: 0}}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withEncoding(t, allEncodings[random.IntN(4)], func(t *testing.T, f *fixture) {
				p, like := f.erasable(), formats[random.IntN(len(formats))]
				var want []string
				var end int64
				lose := func() { f.store.Remove(f.manifestKey()) }
				for step := range 7 {
					commit := []func(...rewrite.Replacement){p.Commit, p.CommitAndDie}[random.IntN(2)]
					switch key := string(rune('a' + random.IntN(3))); {
					case step < 2 || random.IntN(3) == 0:
						words := []string{key, string(rune('a' + random.IntN(4)))}[:1+random.IntN(2)]
						batch := keyed(end, strings.Join(words, " "))
						batch.Magic, batch.Compression = like.Magic, like.Compression
						f.add(end, batch)
						want, end = append(want, words...), end+int64(len(words))
					case random.IntN(2) == 0:
						if merged := p.WriteMerged(); random.IntN(3) > 0 {
							commit(merged)
						}
					default:
						_, filter := p.Mark(key)
						commit(p.WriteCleaned(filter)...)
						want = slices.DeleteFunc(want, func(other string) bool { return other == key })
					}
					if random.IntN(8) == 0 {
						lose = f.backUp()
					}
				}
				lose()
				notes := f.repair()
				require.Equal(t, strings.Join(want, " "), p.Keys(), notes)
				require.Equal(t, end, f.manifest().End, notes)
				require.Empty(t, f.manifest().Diverged, notes)
				require.Zero(t, f.manifest().Totals().Gaps, notes)
			})
		})
	}
}
