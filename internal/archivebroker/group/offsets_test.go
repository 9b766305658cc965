package group

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestListDescribeAndDelete(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a, _ := pair(newConsumer(t, c), newConsumer(t, c))
		require.Zero(t, a.commit())
		require.Zero(t, commitAlone(c, "idle", at(1)))
		require.Len(t, c.List(&kmsg.ListGroupsRequest{}).Groups, 2)
		require.Equal(t, []kmsg.ListGroupsResponseGroup{{Group: "idle", ProtocolType: "consumer", GroupState: "Empty", GroupType: "classic"}},
			c.List(&kmsg.ListGroupsRequest{StatesFilter: []string{"EMPTY"}}).Groups)

		deleted := c.Delete(&kmsg.DeleteGroupsRequest{Groups: []string{"audit", "idle", "idle"}}).Groups
		for i, want := range []*kerr.Error{kerr.NonEmptyGroup, nil, kerr.GroupIDNotFound} {
			requireCode(t, want, deleted[i].ErrorCode)
		}
		described := c.Describe(&kmsg.DescribeGroupsRequest{Groups: []string{"audit", "idle", "audit"}}).Groups
		require.Len(t, described, 2)
		require.Equal(t, []string{"Stable", "Dead"}, []string{described[0].State, described[1].State})
		require.EqualValues(t, a.MemberID, described[0].Members[0].MemberAssignment)
	})
}

func TestOnlyLongUnusedOffsetsMakeRoom(t *testing.T) {
	bubble(t, Options{MaxGroups: 3}, func(t *testing.T, c *Coordinator) {
		for _, id := range []string{"audit", "old", "recent"} {
			require.Zero(t, commitAlone(c, id, at(1)))
		}
		requireCode(t, kerr.PolicyViolation, commitAlone(c, "new", at(1)))
		require.Zero(t, commitAlone(c, "recent", at(2)))

		for _, id := range []string{"audit", "old"} {
			c.offsets.groups[id].committed = time.Now().Add(-keepIdle - time.Second)
		}
		newConsumer(t, c).join().joined()
		require.Zero(t, commitAlone(c, "new", at(1)))
		require.Equal(t, []string{"audit", "new", "recent"}, c.ids())
		require.Equal(t, at(1), c.Offsets("audit"), "it has a member")

		requireCode(t, kerr.PolicyViolation, commitAlone(c, "new", map[Partition]Position{{}: {Metadata: string(make([]byte, maxOffsetBytes))}}))
		require.Equal(t, at(1), c.Offsets("new"))
	})
}

func TestFileKeepsArchivesApartAndForgetsWhatIsDeleted(t *testing.T) {
	dir := t.TempDir()
	c := open(t, Options{StateDir: dir, Archive: "a"})
	require.Zero(t, commitAlone(c, "kept", at(5)))
	require.Zero(t, commitAlone(c, "gone", at(6)))
	c.Delete(&kmsg.DeleteGroupsRequest{Groups: []string{"gone"}})
	_, err := Open(Options{StateDir: dir})
	require.ErrorContains(t, err, "in use by another process")
	require.NoError(t, c.Close())

	c = open(t, Options{StateDir: dir, Archive: "b"})
	require.Empty(t, c.ids())
	require.NoError(t, c.Close())

	c = open(t, Options{StateDir: dir, Archive: "a"})
	require.Equal(t, []string{"kept"}, c.ids())
	require.NoError(t, c.offsets.file.close())
	requireCode(t, kerr.CoordinatorNotAvailable, commitAlone(c, "kept", at(9)))
	require.Equal(t, at(5), c.Offsets("kept"), "what was not saved is not served")
	require.NoError(t, c.Close())
}

func TestUnreadableFileIsRefusedAndKept(t *testing.T) {
	replace := func(old, changed string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(changed)) }
	}
	for reason, change := range map[string]func([]byte) []byte{
		`in format "2"`:            replace("format1", "format2"),
		`"orders/id/3" is damaged`: replace("note", "nose"),
		"invalid database":         func(data []byte) []byte { return make([]byte, len(data)) },
		"damaged: ":                func(data []byte) []byte { clear(data[2*os.Getpagesize():]); return data },
	} {
		dir := t.TempDir()
		c, path := open(t, Options{StateDir: dir}), filepath.Join(dir, fileName)
		require.Zero(t, commitAlone(c, "audit", at(5)))
		require.NoError(t, c.Close())
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		data = change(data)
		require.NoError(t, os.WriteFile(path, data, 0o600))

		_, err = Open(Options{StateDir: dir})
		require.ErrorContains(t, err, reason)
		require.ErrorContains(t, err, path)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, after))
	}
}
