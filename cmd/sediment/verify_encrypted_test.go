package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVerifySaysWhatItCheckedWithoutAKey(t *testing.T) {
	e := newEncrypted(t)
	require.Contains(t, e.run("verify --deep", e.old, e.current).ok(t), "read and checked every byte of 3 entries")
	require.Zero(t, jsonLines[verifyResultJSON](t, e.run("verify --deep --json", e.old, e.current).ok(t))[0].LockedEntries)

	for _, command := range []string{"verify --deep", "verify --deep --sample 100%"} {
		summary := e.run(command).ok(t)
		require.Contains(t, summary, "No key opens 2 encrypted entries, so only the stored checksums were checked")
		require.NotContains(t, summary, "checked every byte")
	}
	line := jsonLines[verifyResultJSON](t, e.run("verify --deep --json").ok(t))[0]
	require.True(t, line.OK)
	require.EqualValues(t, 2, line.LockedEntries)
}

func TestVerifySaysThatOnlyDeepTriesAKey(t *testing.T) {
	e := newEncrypted(t)
	r := e.run("verify", e.wrong)
	r.ok(t)
	require.Contains(t, r.stderr, "does not try --identity-file")
	require.NotContains(t, e.run("verify").stderr, "--identity-file")
}

func TestVerifyTellsAWrongKeyFromDamage(t *testing.T) {
	e := newEncrypted(t)
	e.needsKey(e.run("verify --deep", e.current), "10", e.old)
	e.needsKey(e.run("verify --deep --json", e.wrong), "20", e.current)

	rewrite(t, e.object("20"), flipAt(-1))
	damaged := filepath.Base(e.object("20")) + " is damaged"
	e.run("verify --deep").failed(t, exitFailed, damaged, "1 problem", "sediment repair", "only the stored checksums")
	e.run("verify --deep", e.current).failed(t, exitFailed, damaged, "2 problems", "sediment repair", e.old.Public)
}
