package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// eachFlag walks the command tree, so that a new flag is tested without being listed.
func eachFlag(cmd *cobra.Command, visit func(*cobra.Command, *pflag.Flag)) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { visit(cmd, flag) })
	for _, child := range cmd.Commands() {
		eachFlag(child, visit)
	}
}

// parseOnly checks a command line as far as every command does, and runs nothing.
func parseOnly(t *testing.T, path []string, args ...string) (cmd *cobra.Command, stderr string, _ error) {
	root := newRoot()
	var written strings.Builder
	root.SetErr(&written)
	watchRepeats(root)
	cmd, _, err := root.Find(path)
	require.NoError(t, err)
	if err = cmd.ParseFlags(args); err == nil {
		err = checkRepeats(cmd)
	}
	return cmd, written.String(), err
}

func TestNoRepeatedFlagIsDroppedInSilence(t *testing.T) {
	// These may be overridden. Any other flag that is not a setting selects data, and keeps both values or refuses.
	overridable := []string{
		"count", "reset", "isolation", "format", "encoding", "sample-period", "replication-factor", "map-dir",
		"max-connections", "max-groups", "local-retention", "local-retention-bytes", "local", "wait", "to-cluster",
		"group", "diverged", "sample", "offset", "from-time", "until-time", "before-offset", "before-time", "key-encoding",
		"expiry-delay", "rate", "interval", "listen",
	}
	outcomes := map[string]int{}
	eachFlag(newRoot(), func(cmd *cobra.Command, flag *pflag.Flag) {
		values := []string{"71", "72"}
		switch {
		case flag.Value.Type() == "bool":
			values = []string{"true", "false"}
		case flag.Name == "shard":
			values = []string{"0/2", "1/2"}
		}
		path, name := strings.Fields(cmd.CommandPath())[1:], "--"+flag.Name
		parsed, stderr, err := parseOnly(t, path, name+"="+values[0], name+"="+values[1])
		switch kept := parsed.Flag(flag.Name).Value.String(); {
		case err != nil:
			outcomes["refused"]++
			require.Regexp(t, name+".*(run it once for each|one run takes one)", err.Error())
		case strings.Contains(kept, values[0]) && strings.Contains(kept, values[1]):
			outcomes["kept"]++
			require.Empty(t, stderr)
		default:
			outcomes["warned"]++
			require.Contains(t, stderr, name+" is given more than once", "%s", path)
			_, setting := flag.Value.(interface{ Accumulates() bool })
			require.True(t, setting || flag.Value.Type() == "bool" || slices.Contains(overridable, flag.Name),
				"add %s %s to selectors, or to overridable", path, name)
		}
	})
	require.Len(t, outcomes, 3)
}

func TestTrimRefusesASecondPartitionOrTopic(t *testing.T) {
	dir := backfilled(t, agedLog(t, st.TopicID))
	before := contents(t, dir)
	trimOrders(t, dir, "--all --yes --partition 0 --partition 1").failed(t, exitUsage, "--partition is given more than once")
	trimOrders(t, dir, "--all --yes --topic clicks").failed(t, exitUsage, "--topic is given more than once")
	require.Equal(t, before, contents(t, dir))
	trimOrders(t, dir, "--all --yes --partition 1 --partition 1").ok(t) // nothing is dropped
	requireStarts(t, dir, 0, 0, 30)
}

func TestTheLastValueOfASettingWins(t *testing.T) {
	got := sediment(t, "ls", "--store", t.TempDir(), "--store", recordedArchive(t))
	require.Contains(t, got.ok(t), "orders")
	require.Equal(t, "sediment ls: warning: --store is given more than once; only the last counts\n", got.stderr)
}

func TestAScriptMayOverrideWhereItStarts(t *testing.T) {
	store := recordedArchive(t)
	for _, flags := range []string{"--offset 0 --offset 590", "--from-time 0 --from-time 1767226190000"} {
		require.Equal(t, offsetRange(590, 600), consumedOffsets(t, store, "orders", strings.Fields(flags+" --partition 0")...))
	}
}

func TestConsumeReadsSeveralPartitions(t *testing.T) {
	dir := st.NewDir(t, st.ClusterID, 1)
	for index := range int32(4) {
		p := dir.Partition("orders", index, st.TopicID)
		p.Append(0, st.Batch{Value: []byte{'0' + byte(index)}})
		p.SetHighWatermark(1)
	}
	store := backfilled(t, dir.Path)
	for flags, want := range map[string][]string{
		"--partition 1 --partition 2":       {"1", "2"},
		"--partition 3,0":                   {"0", "3"},
		"--partition 0,1 --partition 3,1,1": {"0", "1", "3"},
	} {
		require.ElementsMatch(t, want, strings.Fields(consumeFrom(t, store, "orders", strings.Fields(flags)...).ok(t)), flags)
	}
	consumeFrom(t, store, "orders", "--partition", "4,1").failed(t, exitFailed, "no partition 4")
	for _, bad := range []string{"", "1,", "-1", "1-3", "4294967296"} {
		consumeFrom(t, store, "orders", "--partition", bad).failed(t, exitUsage, "--partition", "is not a partition")
	}
}

func TestNoTimeFlagIsSilentlyReadAs1970(t *testing.T) {
	store := recordedArchive(t)
	before, tested := contents(t, store), 0
	others := map[string][]string{"trim": {"--yes"}, "restore": {"--to-log-dir", t.TempDir(), "--dry-run"}}
	eachFlag(newRoot(), func(cmd *cobra.Command, flag *pflag.Flag) {
		if arg, _ := pflag.UnquoteUsage(flag); arg != "TIME" {
			return
		}
		tested++
		run := func(text string) result {
			return sediment(t, append([]string{cmd.Name(), "--store", store, "--topic", "orders", "--" + flag.Name, text},
				others[cmd.Name()]...)...)
		}
		run("1769860800").failed(t, exitUsage, "--"+flag.Name, "epoch seconds", "@1769860800s for 2026-01-31T12:00:00Z")
		run("1769860800s").failed(t, exitUsage, "--"+flag.Name, "epoch seconds")
		run("1769860800000000").failed(t, exitUsage, "--"+flag.Name, "epoch microseconds")
		run("1769860800000000000").failed(t, exitUsage, "--"+flag.Name, "epoch nanoseconds")
		small := run("20260131")
		require.NotEqual(t, exitUsage, small.status)
		require.Contains(t, small.stderr, "so this is 1970-01-01T05:37:40.131Z")
		require.NotContains(t, run("0").stderr+run("@20260131ms").stderr, "warning")
	})
	require.GreaterOrEqual(t, tested, 4)
	require.Equal(t, before, contents(t, store))

	require.Equal(t, offsetRange(590, 600), consumedOffsets(t, store, "orders", "--partition", "0", "--from-time", "@1767226190s"))
	require.Equal(t, offsetRange(0, 600), consumedOffsets(t, store, "orders", "--partition", "0", "--from-time", "0"))
}
