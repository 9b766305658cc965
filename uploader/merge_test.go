package uploader

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/failure"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// smallEntries are enough to be merged at once. They end at offset smallEnd.
const smallEntries, smallEnd = 33, 330

func merging(o *AgentOptions) {
	o.Format, o.RescanInterval, o.RetentionInterval, o.SweepInterval = manifest.Format2, time.Second, 5*time.Second, time.Minute
}

func ruleWith(change func(*Rule)) func(string) Rule {
	rule := Rule{Upload: true, MaxUploadInterval: time.Hour, Policy: manifest.Policy{Retention: manifest.Forever}}
	change(&rule)
	return func(string) Rule { return rule }
}

// writeSmall leaves the active segment empty.
func (f *fixture) writeSmall() {
	for base := int64(0); base < smallEnd; base += 10 {
		f.write(0, base, base+10)
	}
	f.log.Append(smallEnd)
}

// leadingSmall returns an agent that has uploaded the small entries, and has not merged yet.
func (f *fixture) leadingSmall(change ...func(*AgentOptions)) *running {
	f.writeSmall()
	agent := f.leading(smallEnd, append([]func(*AgentOptions){merging}, change...)...)
	time.Sleep(time.Second)
	require.True(f, strings.HasSuffix(f.shape(), " 320-330"), f.shape())
	return agent
}

// awaitMerged is awaitShape for a long wait, in which it reads the manifest less often.
func (f *fixture) awaitMerged(shape string) {
	f.Helper()
	f.await(shape, func() bool {
		time.Sleep(200 * time.Millisecond)
		return f.shape() == shape
	})
}

// roll has the agent see one more rolled segment.
func (r *running) roll(f *fixture, first, end int64) {
	f.write(0, first, end)
	f.log.Append(end)
	r.broker.lead(f, 0, end)
}

func (f *fixture) archive() *manifest.Archive {
	a, err := manifest.Open(f.Context(), f.store, st.ClusterID)
	require.NoError(f, err)
	return a
}

func (f *fixture) logKey(entry int) string {
	return f.archive().Partition(f.id).Key(f.manifest().Entries[entry].LogName())
}

func (r *running) requireNoAlarm() {
	r.Helper()
	require.Empty(r, r.Health().Problems)
	require.NotRegexp(r, `"level":"(error|warn)"`, r.lines.String())
	require.Zero(r, testutil.ToFloat64(r.metrics.failures))
}

// onMergeRead has do run before each read of records, which only a merge makes of a partition that is caught up.
func (f *fixture) onMergeRead(do func(context.Context) error) {
	prefix := f.archive().Partition(f.id).Key("")
	f.store.Before(func(ctx context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.GetRange && strings.HasPrefix(key, prefix) && isLog(key) {
			return do(ctx)
		}
		return nil
	})
}

// stallMerge waits for a merge, which then lasts until it is cancelled. The next one does not stall.
func (r *running) stallMerge() (cancelled func() bool) {
	var stalled, ended atomic.Bool
	r.onMergeRead(func(ctx context.Context) error {
		if !stalled.Swap(true) {
			<-ctx.Done()
			ended.Store(true)
		}
		return nil
	})
	r.await("a merge", stalled.Load)
	return ended.Load
}

func TestAnIdleLeaderMergesAndGoesOnUploading(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall()
		f.awaitMerged("0-330")
		require.Contains(t, f.lines.String(), `"entries":33,"into":1`)
		require.Equal(t, 1, f.logObjects())
		require.EqualValues(t, smallEntries, testutil.ToFloat64(agent.metrics.mergedEntries))

		agent.roll(f, smallEnd, 340)
		f.awaitMerged("0-330 330-340")
		f.requireBytes(st.Run(0, 340, 10))
		time.Sleep(2 * time.Minute) // for a sweep
		agent.requireNoAlarm()
		require.EqualValues(t, 2, f.manifest().Generation, "nothing was left to sweep")

		agent.stop()
		restarted := f.leading(340, merging)
		restarted.awaitHealthy()
		time.Sleep(time.Minute)
		restarted.requireNoAlarm()
		require.Equal(t, "0-330 330-340", f.shape())
	})
}

func TestMergingWaitsForWhatForbidsItToEnd(t *testing.T) {
	hold := func(on bool) func(*running) {
		return func(r *running) {
			_, err := r.archive().UpdateTopic(r.Context(), "t", st.TopicID, func(t *manifest.Topic) error { t.Hold = on; return nil })
			require.NoError(r, err)
		}
	}
	off := func(off bool) func(*running) {
		return func(r *running) { r.SetRules(ruleWith(func(rule *Rule) { rule.MergeOff = off })) }
	}
	for name, c := range map[string]struct {
		format        int
		forbid, allow func(*running)
	}{
		"the setting": {manifest.Format2, off(true), off(false)},
		"a hold":      {manifest.Format2, hold(true), hold(false)},
		"format 1":    {1, func(*running) {}, func(r *running) { require.NoError(r, r.archive().Upgrade(r.Context())) }},
		"a cold class for new objects": {
			manifest.Format2, func(r *running) { r.store.SetWritesCold(true) }, func(r *running) { r.store.SetWritesCold(false) },
		},
		"another leader": {
			manifest.Format2, func(r *running) { r.broker.resign(r.fixture) }, func(r *running) { r.broker.lead(r.fixture, 1, smallEnd) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				agent := f.leadingSmall(func(o *AgentOptions) { o.Format = c.format })
				c.forbid(agent)
				time.Sleep(15 * time.Second)
				require.Equal(t, smallEntries, f.logObjects())
				c.allow(agent)
				for began := time.Now(); f.logObjects() > 1 && time.Since(began) < 2*time.Minute; {
					time.Sleep(time.Second)
				}
				require.Equal(t, "0-330", f.shape())
				agent.requireNoAlarm()
			})
		})
	}
}

func TestMergingLeavesAlone(t *testing.T) {
	for name, forbid := range map[string]func(*fixture){
		"cold objects": func(f *fixture) { f.store.MakeCold(f.store.Keys("")...) },
		"a sealed partition": func(f *fixture) {
			f.edit(func(edit *manifest.Edit) error { return edit.Seal() })
		},
		"a rewound archive": func(f *fixture) {
			_, err := f.archive().Update(f.Context(), func(r *manifest.ArchiveRecord) error { r.Rewound = "so"; return nil })
			require.NoError(f, err)
		},
		"a topic that another writer encrypts": func(f *fixture) {
			_, err := f.archive().UpdateTopic(f.Context(), "t", st.TopicID, func(t *manifest.Topic) error {
				t.AddRecipients(keystest.New(f).Recipients.Names()...)
				return nil
			})
			require.NoError(f, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				agent := f.leadingSmall()
				forbid(f)
				f.store.ResetCounts()
				time.Sleep(20 * time.Second)
				require.NotNil(t, agent.connection.Load().merging, "it has looked")
				require.Zero(t, f.store.Count(memstoretest.Put, memstoretest.GetRange))
				require.Zero(t, testutil.ToFloat64(agent.metrics.mergeFailures))
			})
		})
	}
}

func TestAMergeUsesTheCurrentEncodingAndThenCannotReadIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		key := keystest.New(t)
		f.keyring = key.Keyring
		agent := f.leadingSmall()
		agent.SetRules(ruleWith(func(r *Rule) { r.Encoding = Encoding{EncryptTo: key.Recipients} }))
		f.awaitMerged("0-330")
		require.Equal(t, []bool{true}, f.opens(key))
		f.requireBytes(st.Run(0, smallEnd, 10))
		topic, err := f.archive().Topic(t.Context(), "t", st.TopicID)
		require.NoError(t, err)
		require.Equal(t, key.Recipients.Names(), topic.Recipients)

		for end := int64(smallEnd + 10); end <= 2*smallEnd; end += 10 {
			agent.roll(f, end-10, end)
		}
		time.Sleep(time.Minute)
		require.Equal(t, 1+smallEntries, f.logObjects())
		agent.requireNoAlarm()
	})
}

func TestNoMergeBeginsWhileAnUploadIsDueUnlessThatKeepsFailing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		other := f.sibling("u", st.OtherTopicID)
		agent := f.leadingSmall()
		prefix := f.archive().Partition(other.id).Key("")
		f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
			if op == memstoretest.Put && strings.HasPrefix(key, prefix) {
				return errStore
			}
			return nil
		})
		agent.roll(other, 0, 10)
		time.Sleep(failure.Tolerance)
		require.Equal(t, smallEntries, f.logObjects())
		time.Sleep(2 * failure.MaxPause)
		require.Equal(t, "0-330", f.shape())
		f.store.Before(nil)
		time.Sleep(failure.MaxPause)
		require.Equal(t, "0-10", other.shape())
	})
}

func TestAMergeGivesWayToItsPartitionsUpload(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall()
		cancelled := agent.stallMerge()
		agent.roll(f, smallEnd, 340)
		time.Sleep(2 * time.Second)
		require.True(t, cancelled())
		require.True(t, strings.HasSuffix(f.shape(), " 320-330 330-340"))
		f.awaitMerged("0-340")
		require.EqualValues(t, 1, testutil.ToFloat64(agent.metrics.mergesInterrupted))
		agent.requireNoAlarm()
	})
}

func TestAMergeGivesWayToOtherUploadsUnlessTheyAreSmallAndQuick(t *testing.T) {
	for name, c := range map[string]struct {
		rate    int64
		takes   time.Duration
		cancels bool
	}{
		"small and quick":    {},
		"slow":               {takes: 2 * sharedFor, cancels: true},
		"large for the rate": {rate: 1000, cancels: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				other := f.sibling("u", st.OtherTopicID)
				agent := f.leadingSmall()
				cancelled := agent.stallMerge()
				agent.SetUploadRate(c.rate)
				other.onUpload(0, func(ctx context.Context) error { sleep(ctx, c.takes); return nil })
				agent.roll(other, 0, 10)
				other.awaitShape("0-10")
				time.Sleep(2 * sharedFor)
				require.Equal(t, c.cancels, cancelled())
				began := time.Now()
				agent.stop()
				require.Less(t, time.Since(began), time.Second, "a merge does not delay a stop")
			})
		})
	}
}

func TestACancelledMergeFinishesItsCommitBeforeTheUpload(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall()
		f.store.Before(memstoretest.Once(memstoretest.PutIf, layout.ManifestName, func() error {
			agent.roll(f, smallEnd, 340)
			time.Sleep(3 * time.Second)
			return nil
		}))
		f.awaitMerged("0-330 330-340")
		require.Equal(t, 2, f.logObjects())
		agent.requireNoAlarm()
	})
}

func TestAMergesReadsAndWritesKeepToTheRate(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall()
		size := f.manifest().Totals().Bytes
		agent.SetUploadRate(size)
		var began atomic.Pointer[time.Time]
		f.onMergeRead(func(context.Context) error { began.CompareAndSwap(nil, new(time.Now())); return nil })
		f.awaitMerged("0-330")
		require.Greater(t, time.Since(*began.Load()), 2800*time.Millisecond, "it reads, writes and reads back")
		require.Zero(t, agent.merges.uploadsThrottled())
	})
}

func TestAFailingMergeBacksOffAndHarmsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall()
		f.onMergeRead(func(context.Context) error { return errors.New("no reads today") })
		time.Sleep(3 * time.Minute)
		require.InDelta(t, 7, testutil.ToFloat64(agent.metrics.mergeFailures), 4)
		require.Equal(t, 1, strings.Count(f.lines.String(), "cannot merge"))
		require.Empty(t, agent.Health().Problems)
		agent.roll(f, smallEnd, 340)
		time.Sleep(2 * time.Second)
		require.EqualValues(t, 340, f.manifest().End)
		f.store.Before(nil)
		time.Sleep(2 * time.Minute)
		require.Equal(t, "0-340", f.shape())
	})
}

func TestADamagedEntryDoesNotKeepTheRestFromBeingMerged(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall()
		damaged := f.store.Read(f.logKey(0))
		damaged[len(damaged)-1]++
		f.store.Write(f.logKey(0), damaged)
		f.awaitMerged("0-10 10-330")
		time.Sleep(time.Minute)
		require.Equal(t, 1, strings.Count(f.lines.String(), "merging leaves out an entry"))
		require.Empty(t, agent.Health().Problems)
	})
}

func TestQuietPartitionsAreLookedAtOnceAndOneAtATime(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const partitions = 10
		broker := newFakeBroker()
		for i := range partitions {
			p := f.sibling(fmt.Sprint("u", i), fmt.Sprintf("%020dAA", i))
			p.write(0, 0, 10, 20)
			p.log.Append(20)
			broker.lead(p, 0, 20)
		}
		f.start(broker, merging, func(o *AgentOptions) { o.SweepInterval = 10 * time.Hour })
		time.Sleep(3 * time.Second)
		var loads atomic.Int64
		var last atomic.Pointer[time.Time]
		f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
			if strings.HasSuffix(key, layout.ManifestName) {
				loads.Add(1)
				before := last.Swap(new(time.Now()))
				assert.True(t, before == nil || time.Since(*before) >= mergePause)
			}
			return nil
		})
		time.Sleep(2 * time.Minute)
		require.EqualValues(t, partitions, loads.Load())
	})
}

func TestADaysFewEntriesAreMergedWithNoFurtherUpload(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 10, 20, 30)
		f.log.Append(30)
		f.leading(30, merging, func(o *AgentOptions) { o.RescanInterval, o.SweepInterval = 10*time.Minute, 10*time.Hour })
		time.Sleep(23 * time.Hour)
		require.Equal(t, "0-10 10-20 20-30", f.shape())
		time.Sleep(2 * time.Hour)
		require.Equal(t, "0-30", f.shape())
	})
}
