package main

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

// rewriteTxn changes a .txn object as if it had been written so: the manifest has its new size and checksum.
func rewriteTxn(t *testing.T, dir string, change func([]byte) []byte) (path string) {
	t.Helper()
	path = only(t, dir, payments+"00000000000000000112.*.txn")
	described := func() string {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		text, err := json.Marshal(manifest.Describe(data))
		require.NoError(t, err)
		return string(text)
	}
	before := described()
	rewrite(t, path, change)
	require.NotEqual(t, before, described())
	rewrite(t, only(t, dir, payments+"manifest.json"), replace(before, described()))
	return path
}

// Another release spells the same transactions with other bytes, if only in the format's number.
func TestVerifyComparesTransactionsByMeaning(t *testing.T) {
	dir := recordedArchive(t)
	rewriteTxn(t, dir, replace(`{"format":1,`, `{ "format": 1, "dropped_since": true, `))
	sediment(t, "verify", "--store", dir, "--deep").ok(t)
}

func TestVerifyFindsWrongTransactions(t *testing.T) {
	for _, field := range []string{"open", "first_markers"} {
		dir := recordedArchive(t)
		path := rewriteTxn(t, dir, replace(`"`+field+`"`, `"ignored"`))
		requireOneProblem(t, dir, path, "is damaged: it does not describe its .log", "--deep")
	}
}

func TestVerifyDoesNotCallANewerTxnDamaged(t *testing.T) {
	dir := recordedArchive(t)
	path := rewriteTxn(t, dir, replace(`"format":1`, `"format":99`))
	requireOneProblem(t, dir, path, "has format 99", "--deep")
}
