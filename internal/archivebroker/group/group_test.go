package group

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRebalance(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a, b := newConsumer(t, c, "sticky", "range"), newConsumer(t, c, "range")
		require.Equal(t, "sticky", *a.join().joined().Protocol)
		a.sync(a)

		require.Empty(t, b.join().answer, "a still has its partitions")
		requireCode(t, kerr.RebalanceInProgress, a.heartbeat())
		requireCode(t, kerr.RebalanceInProgress, a.sync().ErrorCode)
		require.Zero(t, a.commit(), "it may save its place before it lets go")
		zombie := *a
		led := a.join().joined()
		require.Equal(t, "range", *led.Protocol)
		require.Len(t, led.Members, 2)
		require.Equal(t, []byte("range"), led.Members[0].ProtocolMetadata)
		require.Empty(t, b.joined().Members)
		requireCode(t, kerr.RebalanceInProgress, b.commit())

		synced := make(chan *kmsg.SyncGroupResponse, 1)
		go func() { synced <- b.sync(a) }()
		synctest.Wait()
		require.Empty(t, synced, "only the leader assigns")
		require.EqualValues(t, a.MemberID, a.sync(a, b).MemberAssignment)
		require.EqualValues(t, b.MemberID, (<-synced).MemberAssignment)
		require.Zero(t, b.commit())
		requireCode(t, kerr.IllegalGeneration, zombie.commit())

		c.Leave(&kmsg.LeaveGroupRequest{Group: "audit", MemberID: a.MemberID})
		requireCode(t, kerr.UnknownMemberID, a.heartbeat())
		requireCode(t, kerr.RebalanceInProgress, b.heartbeat())
		require.Equal(t, b.MemberID, b.join().joined().LeaderID)
	})
}

func TestJoiningAgainRebalancesOnlyForAReason(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a, b := pair(newConsumer(t, c), newConsumer(t, c))
		require.Equal(t, a.generation, b.join().joined().Generation)
		require.Zero(t, a.heartbeat())

		a.join()
		requireCode(t, kerr.RebalanceInProgress, b.heartbeat())
		b.join().joined()
		a.joined()
		a.sync()

		b.Protocols[0].Metadata = []byte("another topic")
		b.join()
		requireCode(t, kerr.RebalanceInProgress, a.heartbeat())
	})
}

func TestSilentMemberTimesOut(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a, b := pair(newConsumer(t, c), newConsumer(t, c))
		require.Zero(t, a.beatFor(session-time.Second))
		requireCode(t, kerr.RebalanceInProgress, a.beatFor(2*time.Second))
		require.Len(t, a.join().joined().Members, 1)
		requireCode(t, kerr.UnknownMemberID, b.join().joined().ErrorCode)

		time.Sleep(session + time.Second)
		require.Zero(t, c.Active())
		require.Zero(t, c.bytes)
	})
}

func TestMemberThatHoldsUpARebalanceIsDropped(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a, b := newConsumer(t, c), newConsumer(t, c)
		a.join().joined()
		b.join() // and waits for longer than its session
		requireCode(t, kerr.RebalanceInProgress, a.beatFor(rebalanceTime-time.Second))
		requireCode(t, kerr.UnknownMemberID, a.beatFor(2*time.Second))
		require.Len(t, b.joined().Members, 1)

		require.Zero(t, b.beatFor(rebalanceTime-2*time.Second))
		requireCode(t, kerr.UnknownMemberID, b.beatFor(3*time.Second)) // it led, and never assigned
	})
}

func TestClientThatHangsUpLeavesNoGhost(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a := newConsumer(t, c)
		a.join().joined()
		newConsumer(t, c).join().hangUp()
		synctest.Wait()
		require.Len(t, a.join().joined().Members, 1)
	})
}

func TestStaticMemberRestartsWithoutARebalance(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a, b := pair(newStatic(t, c, "a"), newStatic(t, c, "b"))
		next := newStatic(t, c, "a")
		resp := next.join().joined()
		require.True(t, resp.SkipAssignment)
		require.Equal(t, next.MemberID, resp.LeaderID)
		require.EqualValues(t, a.MemberID, next.sync().MemberAssignment)
		requireCode(t, kerr.FencedInstanceID, a.commit())
		requireCode(t, kerr.FencedInstanceID, a.join().joined().ErrorCode)

		old := newStatic(t, c, "a")
		old.Version = 5
		require.Equal(t, next.MemberID, old.join().joined().LeaderID, "it cannot be told to skip assigning")
		require.Zero(t, b.heartbeat())

		left := c.Leave(&kmsg.LeaveGroupRequest{Version: 3, Group: "audit", Members: []kmsg.LeaveGroupRequestMember{
			{InstanceID: a.InstanceID, MemberID: a.MemberID}, {InstanceID: a.InstanceID},
		}})
		requireCode(t, kerr.FencedInstanceID, left.Members[0].ErrorCode)
		require.Zero(t, left.Members[1].ErrorCode)
		requireCode(t, kerr.RebalanceInProgress, b.heartbeat())
	})
}

func TestStaticMemberMayMissAJoin(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, c *Coordinator) {
		a, b := newStatic(t, c, "a"), newConsumer(t, c)
		a.SessionTimeoutMillis = int32(maxSession.Milliseconds())
		a.join().joined()
		b.join()
		time.Sleep(rebalanceTime + time.Second)
		require.Len(t, b.joined().Members, 2)
	})
}

func TestJoinRefusals(t *testing.T) {
	bubble(t, Options{MaxGroups: 1}, func(t *testing.T, c *Coordinator) {
		a, _ := pair(newConsumer(t, c), newConsumer(t, c))
		for _, refusal := range []struct {
			want   *kerr.Error
			change func(*consumer)
		}{
			{kerr.InvalidGroupID, func(m *consumer) { m.Group = "" }},
			{kerr.PolicyViolation, func(m *consumer) { m.Group = "one too many" }},
			{kerr.PolicyViolation, func(m *consumer) { m.Protocols[0].Metadata = make([]byte, maxMemberBytes) }},
			{kerr.InvalidSessionTimeout, func(m *consumer) { m.SessionTimeoutMillis = 999 }},
			{kerr.InvalidSessionTimeout, func(m *consumer) { m.SessionTimeoutMillis = 1 << 30 }},
			{kerr.InconsistentGroupProtocol, func(m *consumer) { m.ProtocolType = "connect" }},
			{kerr.InconsistentGroupProtocol, func(m *consumer) { m.Protocols[0].Name = "sticky" }},
			{kerr.InconsistentGroupProtocol, func(m *consumer) { m.Protocols = nil }},
		} {
			m := newConsumer(t, c)
			refusal.change(m)
			requireCode(t, refusal.want, m.join().joined().ErrorCode)
			require.Zero(t, a.heartbeat())
		}
		requireCode(t, kerr.PolicyViolation, a.sync(&consumer{JoinGroupRequest: kmsg.JoinGroupRequest{MemberID: string(make([]byte, maxMemberBytes))}}).ErrorCode)
		for range maxMembers - 2 {
			require.Empty(t, newConsumer(t, c).join().answer)
		}
		requireCode(t, kerr.GroupMaxSizeReached, newConsumer(t, c).join().joined().ErrorCode)
	})
}
