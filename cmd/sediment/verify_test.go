package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// payments is the partition whose entries have all four kinds of object.
const payments = "*/prod/payments/*/0/"

type verdict struct {
	Topic    string   `json:"topic"`
	OK       bool     `json:"ok"`
	Problems []string `json:"problems"`
}

func TestVerifySoundArchive(t *testing.T) {
	dir := recordedArchive(t)
	require.Equal(t, "ok: every object is there, at its size, for 19 entries, 212 KiB, in 4 partitions.\n", sediment(t, "verify", "--store", dir).ok(t))
	require.Equal(t, "ok: read and checked every byte of 19 entries, 212 KiB, in 4 partitions.\n", sediment(t, "verify", "--store", dir, "--deep").ok(t))
	require.Equal(t, []verdict{{"payments", true, []string{}}},
		jsonLines[verdict](t, sediment(t, "verify", "--store", dir, "--topic", "pay*", "--json").ok(t)))
}

func TestVerifyShowsAGapAndPasses(t *testing.T) {
	require.Contains(t, sediment(t, "verify", "--store", archiveWithAGap(t), "--deep").ok(t), "orders-0: has gaps at offsets [10, 20)")
}

// A mistyped name in a nightly check must not pass for a sound archive.
func TestVerifyFailsWhenNoTopicMatches(t *testing.T) {
	sediment(t, "verify", "--store", recordedArchive(t), "--topic", "order").failed(t, exitFailed, "no topic that matches order")
}

func flipAt(position int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(position+len(data))%len(data)] ^= 1
		return data
	}
}

// requireOneProblem requires that verify blames payments for one object, and goes on with the others.
func requireOneProblem(t *testing.T, dir, path, problem string, flags ...string) {
	t.Helper()
	key, err := filepath.Rel(dir, path)
	require.NoError(t, err)
	args := append([]string{"verify", "--store", dir}, flags...)
	sediment(t, args...).failed(t, exitFailed, "payments-0: ", key+" "+problem, "1 problem")

	checked := sediment(t, append(args, "--json")...)
	require.Equal(t, exitFailed, checked.status)
	verdicts := jsonLines[verdict](t, checked.stdout)
	require.Len(t, verdicts, 4)
	for _, v := range verdicts {
		require.Equal(t, v.Topic != "payments", v.OK)
		require.Equal(t, v.OK, len(v.Problems) == 0)
	}
}

func TestVerifyFindsDamagedObjects(t *testing.T) {
	sound := recordedArchive(t)
	for _, suffix := range []string{".log", ".index", ".timeindex", ".txn"} {
		fresh := func(t *testing.T) (dir, path string) {
			dir = t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(sound)))
			return dir, only(t, dir, payments+"00000000000000000112.*"+suffix)
		}
		t.Run("missing "+suffix, func(t *testing.T) {
			dir, path := fresh(t)
			require.NoError(t, os.Remove(path))
			requireOneProblem(t, dir, path, "is missing")
			requireOneProblem(t, dir, path, "is missing", "--deep")
		})
		for name, resize := range map[string]func([]byte) []byte{
			"short": func(data []byte) []byte { return data[:len(data)-1] },
			"long":  func(data []byte) []byte { return append(data, 0) },
			"empty": func([]byte) []byte { return nil },
		} {
			t.Run(name+" "+suffix, func(t *testing.T) {
				dir, path := fresh(t)
				rewrite(t, path, resize)
				requireOneProblem(t, dir, path, "is damaged: it has")
			})
		}
		// In a .log, a batch's own checksum covers only the last of these.
		for name, position := range map[string]int{"offset": 7, "length": 11, "epoch": 15, "end": -1} {
			t.Run("a flipped bit in the "+name+" of "+suffix, func(t *testing.T) {
				dir, path := fresh(t)
				rewrite(t, path, flipAt(position))
				sediment(t, "verify", "--store", dir).ok(t) // sizes cannot show it
				requireOneProblem(t, dir, path, "is damaged", "--deep")
			})
		}
	}
}

func TestVerifyFindsALostManifest(t *testing.T) {
	dir := recordedArchive(t)
	path := only(t, dir, payments+"manifest.json")
	require.NoError(t, os.Remove(path))
	requireOneProblem(t, dir, path, "is missing")
}

func TestVerifyFindsADamagedManifest(t *testing.T) {
	for name, change := range map[string]func([]byte) []byte{
		"cut short":     func(data []byte) []byte { return data[:len(data)/2] },
		"a wrong start": replace(`"first":112,"end":223`, `"first":113,"end":223`),
	} {
		t.Run(name, func(t *testing.T) {
			dir := recordedArchive(t)
			path := only(t, dir, payments+"manifest.json")
			rewrite(t, path, change)
			requireOneProblem(t, dir, path, "is damaged")
		})
	}
}

func TestVerifyComparesTheManifestWithTheLog(t *testing.T) {
	dir := recordedArchive(t)
	rewrite(t, only(t, dir, payments+"manifest.json"), replace(`"records":80`, `"records":81`))
	requireOneProblem(t, dir, only(t, dir, payments+"00000000000000000335.*.log"), "is damaged", "--deep")
}

func TestVerifyFindsADamagedTopicRecord(t *testing.T) {
	dir := recordedArchive(t)
	rewrite(t, only(t, dir, "_catalog/prod/topics/payments/*"), flipAt(0))
	sediment(t, "verify", "--store", dir).failed(t, exitFailed, "topics/payments/", "is damaged", "1 problem", "3 partitions")
}

func replace(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	for name, pattern := range map[string]string{
		"archive": "_catalog/prod/archive.json", "topic": "_catalog/prod/topics/payments/*", "manifest": payments + "manifest.json",
	} {
		t.Run(name, func(t *testing.T) {
			dir := recordedArchive(t)
			path := only(t, dir, pattern)
			rewrite(t, path, replace(`"format":1`, `"format":3`))
			for _, command := range []string{"ls", "verify"} {
				sediment(t, command, "--store", dir).failed(t, exitFailed, filepath.Base(path)+" has format 3", "upgrade")
			}
		})
	}
}
