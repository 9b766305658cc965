package compat

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// readings returns what the release itself read of what it had stored, under the names that start with prefix.
func (r release) readings(t *testing.T, prefix string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(string(r), readingsDir, prefix+"*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	readings := map[string]string{}
	for _, path := range paths {
		name := filepath.Base(path)
		readings[name] = r.read(t, filepath.Join(readingsDir, name))
		require.NotEmpty(t, readings[name], name)
	}
	return readings
}

// assertStartsWith allows today's reading more fields, and more lines at its end.
func assertStartsWith(t *testing.T, name, released, today string) {
	t.Helper()
	if lost := valueFacts(t, released).without(valueFacts(t, today)); len(lost) > 0 {
		examples := strings.Join(lost[:min(len(lost), 10)], "\n")
		t.Errorf("%d values of %s are missing or different, such as:\n%s", len(lost), name, examples)
	}
}

func TestStoredDataReadsAsItDid(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		today := unpackInstallation(t, r, testenv.Program(t)).readings()
		released := r.readings(t, "")
		for name, lines := range released {
			assertStartsWith(t, name, lines, today[name])
			assert.Equal(t, strings.Count(lines, "\n"), strings.Count(today[name], "\n"), "the lines of %s", name)
		}
		// Such as committed records that differ from all records, where the release saw no difference.
		for name := range today {
			assert.False(t, strings.HasPrefix(name, recordsPrefix) && released[name] == "", "the release had no %s", name)
		}
	})
}

func TestBackfillAndSweepKeepAStoredArchive(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := unpackInstallation(t, r, testenv.Program(t))
		s.run("backfill")
		s.run("gc")
		s.requireRecordsKept(r)
	})
}

// requireRecordsKept checks an archive that has been written to since the release: it
// is whole, it has the release's records, and those that the release left on the broker follow.
func (s *installation) requireRecordsKept(r release) {
	s.t.Helper()
	s.run("verify", "--deep")
	released, today := r.readings(s.t, recordsPrefix), s.records()
	for name, lines := range released {
		assertStartsWith(s.t, name, lines, today[name])
	}
	const orders = recordsPrefix + "orders-0.jsonl"
	require.NotContains(s.t, released[orders], `"record 71 of orders-0"`)
	require.Contains(s.t, today[orders], `"record 71 of orders-0"`)
}

func TestStoredDataHasOneOfEverything(t *testing.T) { eachRelease(t, assertOneOfEverything) }

// assertOneOfEverything guards against a recording that lets the other tests pass without trying some case.
func assertOneOfEverything(t *testing.T, r release) {
	dir := t.TempDir()
	unpack(t, r.read(t, storedFile), dir)
	var stored strings.Builder
	files := os.DirFS(dir)
	require.NoError(t, fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		stored.WriteString(name + "\n")
		if err != nil || !strings.HasSuffix(name, ".json") && !strings.HasSuffix(name, ".txn") {
			return err
		}
		data, err := fs.ReadFile(files, name)
		stored.Write(data)
		return err
	}))
	for _, sign := range []string{
		`"pages":`, `"index":`, `"kind":"gap"`, `"kind":"empty"`, `"diverged":`, `"floor":5`, `"tombstone":true`,
		`"first_markers":`, `"aborted":`, `"open":`, `"open_transactions":`,
		`"hold":true`, `"earlier_policies":`, `"retention":"topic"`, `"max_bytes":`,
		`"state":"deleted"`, `"state":"purged"`,
		`"positions":`, `"method":"produce"`, "state/checkpoint.db\n", "state/groups.db\n",
	} {
		assert.True(t, strings.Contains(stored.String(), sign), "nothing stored has %s", sign)
	}
}
