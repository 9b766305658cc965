package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func copyOfArchive(t *testing.T, dir string) string {
	copied := t.TempDir()
	sediment(t, "copy", "--store", dir, "--to", copied).ok(t)
	return copied
}

func TestRepairPutsBackFromACopyAndTheOtherWayRound(t *testing.T) {
	t.Parallel()
	dir := peopleArchive(t)
	copied := copyOfArchive(t, dir)
	for _, side := range [][2]string{{dir, copied}, {copied, dir}} {
		own, from := side[0], side[1]
		before, untouched := contents(t, own), contents(t, from)
		require.NoError(t, os.Remove(only(t, own, "*/prod/users/*/0/*.log")))
		rewrite(t, only(t, own, "*/prod/users/*/1/*.log"), func(data []byte) []byte { data[len(data)-1]++; return data })
		sediment(t, "verify", "--store", own).failed(t, exitFailed, "add --from")
		require.Contains(t, sediment(t, "repair", "--store", own).ok(t), "a repair with --from")

		require.Contains(t, sediment(t, "repair", "--store", own, "--from", from).ok(t), "Add --yes")
		sediment(t, "verify", "--store", own).failed(t, exitFailed, "is missing")
		output := sediment(t, "repair", "--store", own, "--from", from, "--yes").ok(t)
		require.Equal(t, 2, strings.Count(output, ": refilled: "), output)
		require.NotContains(t, output, "hold")
		require.Equal(t, before, contents(t, own))
		require.Equal(t, untouched, contents(t, from))
	}
	sediment(t, "copy", "--store", dir, "--to", copied).ok(t)
}

func TestRepairFromACopyFinishesWhatAnErasureCouldNotReach(t *testing.T) {
	t.Parallel()
	dir := peopleArchive(t)
	copied := copyOfArchive(t, dir)
	require.NoError(t, os.Remove(only(t, dir, "*/prod/users/*/0/*.log")))
	eraseUsers(t, dir, "--key", "ann-secret", "--yes").failed(t, exitFailed, "in 1 of 2 partitions")
	require.NoError(t, os.Remove(only(t, dir, "*/prod/users/*/1/*.log")))

	output := sediment(t, "repair", "--store", dir, "--from", copied, "--yes").ok(t)
	require.Equal(t, 2, strings.Count(output, "so only the others come back"), output)
	require.Equal(t, []string{"123", "123"}, []string{usersLeft(t, dir, "0"), usersLeft(t, dir, "1")})
	for _, path := range filesOf(t, dir) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotContains(t, string(data), "ann-secret", path)
	}
	sediment(t, "verify", "--store", dir, "--deep").ok(t)
}

func TestRepairRefusesAFromThatIsNoCopy(t *testing.T) {
	t.Parallel()
	dir, alias := peopleArchive(t), filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(dir, alias))
	before := contents(t, dir)
	for from, words := range map[string]string{
		dir + "/":                          "the same store",
		alias:                              "the same store",
		t.TempDir():                        "--from has no copy of archive prod",
		filepath.Join(t.TempDir(), "typo"): "typo",
		peopleArchive(t):                   "another archive named prod",
	} {
		sediment(t, "repair", "--store", dir, "--from", from, "--yes").failed(t, exitFailed, words)
	}
	sediment(t, "repair", "--store", dir, "--from", "").failed(t, exitUsage, "--from")
	sediment(t, "repair", "--store", t.TempDir(), "--from", dir).failed(t, exitFailed, "run 'sediment copy'")
	require.Equal(t, before, contents(t, dir))
}
