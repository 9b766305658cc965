package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/layout"
)

func TestABackfillAndARepairBringNoErasedRecordBack(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{".log", ".log.age"} {
		t.Run(suffix, func(t *testing.T) {
			t.Parallel()
			const gone = 3
			r, key, encrypted := newRig(t, testenv.MinIO(t)), keystest.New(t), suffix != ".log"
			r.rules = []string{encodingRule(suffix, key)}
			var identity []string
			if encrypted {
				identity = identityFlags(key)
			}
			p := r.newPartition("orders", nil)
			p.keys = 10
			r.archiveAndStop(p)
			gap := [2]int64{p.rolled()}
			p.produce(250)
			gap[1] = p.rolled()
			old := r.withStore(t, r.bucket)
			old.rules, old.logDirs = r.rules, []string{p.copyReplica(1)}
			p.deleteRecords(gap[1])
			p.waitSegmentsFrom(gap[1])
			r.archiveAndStop(p)
			require.Equal(t, [][2]int64{gap}, p.archived().Gaps)
			first, end := p.entries()[0], p.rolled()
			unerased := r.object(first.Key)

			r.upgrade()
			if encrypted {
				p.erase("--key", fmt.Sprint(gone)).failed(t, 1, key.Public)
			}
			p.erase(append(identity, "--key", fmt.Sprint(gone))...).ok(t)
			if encrypted {
				old.startBackfill().wait().failed(t, 1, "erased", "--identity-file")
				require.Equal(t, [][2]int64{gap}, p.archived().Gaps)
			}
			old.startBackfill(identity...).wait().ok(t)
			want := p.withoutKey(gone, 0, end)
			p.requireOffsets(want, identity...)

			// Someone puts back an old version of an object, and the manifest is lost.
			bucket := r.bucket.Open(t)
			require.NoError(t, bucket.Put(t.Context(), first.Key, bytes.NewReader(unerased), int64(len(unerased))))
			place := r.archive().Partition(layout.Partition{Topic: p.topic, TopicID: p.id})
			require.NoError(t, bucket.Delete(t.Context(), p.entries()[0].Key, place.Key(layout.ManifestName)))
			if encrypted {
				require.Equal(t, 1, r.read("repair", "--yes").status)
				require.Equal(t, [2]int64{-1, -1}, p.extent())
			}
			r.read(append([]string{"repair", "--yes"}, identity...)...).ok(t)
			p.requireOffsets(want, identity...)
			if len(p.archived().Diverged) > 0 {
				diverged, _ := p.consumed(append(identity, "--diverged")...)
				require.Subset(t, want, diverged)
			}

			// The erasure covers nothing later, and an agent needs no identity for that.
			r.archiveAndStop(p)
			p.requireOffsets(slices.Concat(want, countUp(end, p.rolled())), identity...)
		})
	}
}

// A new leader's agent compares the archive's last batch with its own, which an erasure has made another.
func testFailoverAfterARewrite(t *testing.T, r *rig) {
	const count, gone = 60, 9
	key := keystest.New(t)
	plain, secret := r.newPartitionOn("plain", nil, 1, 2), r.newPartitionOn("secret", nil, 1, 2)
	both, identity := []*partition{plain, secret}, identityFlags(key)
	r.firstRule = fmt.Sprintf("match: %q, upload: true, %s", secret.topic, encodingRule(".log.zst.age", key))
	agents := []*agent{r.startAgentOn(1, "--max-upload-interval", "100ms"), r.startAgentOn(2, "--max-upload-interval", "100ms")}
	archive := func(p *partition, records int) {
		p.produce(records)
		p.waitEnd(p.end)
	}
	failOver := func(to ...int32) {
		for _, p := range both {
			p.assign(to...)
		}
		agents[to[0]-1].waitMetric("partitions_led", 2)
		for _, p := range both {
			archive(p, 10)
			require.Empty(t, p.archived().Diverged)
			p.requireOffsets(append(p.withoutKey(gone, 0, count), countUp(count, p.end)...), identity...)
		}
	}

	for _, p := range both {
		p.keys = 10
		archive(p, count-1)
		archive(p, 1) // the last record is a whole entry
		p.erase(append(identity, "--key", fmt.Sprint(gone))...).ok(t)
	}
	failOver(2, 1)

	r.read(append([]string{"repack", "--yes", "--config", r.settings()}, identity...)...).ok(t)
	for _, p := range both {
		require.Len(t, p.entries(), 1)
	}
	failOver(1, 2)

	record, err := r.archive().Record(t.Context())
	require.NoError(t, err)
	require.Empty(t, record.Rewound)
	for _, a := range agents {
		a.waitStatus("/healthz", http.StatusOK)
		require.False(t, a.logged("diverged") || a.logged(`"level":"error"`))
	}
}
