package e2e

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

func TestStockToolsGiveBackTheBrokersSegments(t *testing.T) {
	t.Parallel()
	testenv.Installed(t, "age")
	testenv.Installed(t, "zstd")
	team, escrow := keystest.New(t), keystest.New(t)
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", configs{"segment.bytes": "2600000"})
	p.fill = writePrivate
	p.produce(2800)
	p.waitCheckpointed()
	segments := p.segments()
	require.Len(t, segments, 2)

	compress, encrypt := "compression: zstd", "encrypt_to: ["+team.Public+", "+escrow.Public+"]"
	for _, encoding := range []struct{ suffix, rule, pipeline string }{
		{".log.zst", compress, `zstd -d`},
		{".log.age", encrypt, `age -d -i "$0"`},
		{".log.zst.age", compress + ", " + encrypt, `age -d -i "$0" | zstd -d`},
	} {
		t.Run(encoding.suffix, func(t *testing.T) {
			r := r.withStore(t, testenv.Directory(t))
			r.rules = []string{encoding.rule}
			r.startBackfill().wait().ok(t)
			entries, dir := p.in(r).entries(), t.TempDir()
			require.Len(t, entries, len(segments))
			for i, key := range []keystest.Key{team, escrow} {
				entry, stored := entries[i], r.object(entries[i].Key)
				require.Equal(t, encoding.suffix, entry.suffix())
				require.Equal(t, encoding.suffix == ".log.zst", revealsRecords(t, stored), "only encryption hides records")
				log := pipe(t, stored, encoding.pipeline, key)
				require.True(t, bytes.Equal(readFile(t, segments[i].path), log), "%s is not the broker's segment", entry.Key)
				require.NoError(t, os.WriteFile(kafkaName(dir, entry, ".log"), log, 0o600))
				for _, suffix := range []string{".index", ".timeindex"} {
					require.NoError(t, os.WriteFile(kafkaName(dir, entry, suffix), r.object(entry.sibling(suffix)), 0o600))
				}
			}
			requireKafkaReads(t, dir, entries)

			if before, compressed := strings.CutSuffix(encoding.pipeline, "zstd -d"); compressed {
				frames := pipe(t, r.object(entries[0].Key), before+"cat", team)
				require.GreaterOrEqual(t, bytes.Count(frames, zstdMagic), 3, "frames")
			}
			// The differential test's entries have one frame each, and these have several.
			w := &workload{rig: r, random: rand.New(rand.NewPCG(1, 0)), times: []int64{time.Now().UnixMilli()}}
			s := startServe(t, r.bucket.URL, t.TempDir(), identityFlags(escrow)...)
			w.compare(newSource(p.in(r), r.kafka.Bootstrap()[0], 0), newSource(p.in(r), s.bootstrap, 0))
		})
	}
}

// pipe runs a line of the shell, in which $0 is the key's file.
func pipe(t *testing.T, input []byte, pipeline string, key keystest.Key) []byte {
	t.Helper()
	cmd := exec.Command("bash", "-o", "pipefail", "-c", pipeline, key.File)
	cmd.Stdin = bytes.NewReader(input)
	return []byte(start(t, cmd).wait().ok(t))
}
