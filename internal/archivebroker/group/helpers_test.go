package group

import (
	"cmp"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	session       = 10 * time.Second
	rebalanceTime = time.Minute
)

func open(t *testing.T, options Options) *Coordinator {
	options.MaxGroups, options.OnError = cmp.Or(options.MaxGroups, 10), func(error) {}
	c, err := Open(options)
	require.NoError(t, err)
	return c
}

// bubble runs a test on a clock that moves only when everything waits.
func bubble(t *testing.T, options Options, test func(*testing.T, *Coordinator)) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, options)
		t.Cleanup(func() { require.NoError(t, c.Close()) })
		test(t, c)
	})
}

func requireCode(t *testing.T, want *kerr.Error, code int16) {
	t.Helper()
	require.Equal(t, want, kerr.TypedErrorForCode(code))
}

// consumer plays a client. Its request holds what it knows of itself.
type consumer struct {
	kmsg.JoinGroupRequest
	t          *testing.T
	c          *Coordinator
	generation int32
	hangUp     context.CancelFunc
	answer     chan *kmsg.JoinGroupResponse
}

func newConsumer(t *testing.T, c *Coordinator, protocols ...string) *consumer {
	m := &consumer{t: t, c: c, JoinGroupRequest: kmsg.JoinGroupRequest{
		Version: 9, Group: "audit", ProtocolType: "consumer",
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTime.Milliseconds()),
	}}
	if protocols == nil {
		protocols = []string{"range"}
	}
	for _, name := range protocols {
		m.Protocols = append(m.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte(name)})
	}
	return m
}

func newStatic(t *testing.T, c *Coordinator, instance string) *consumer {
	m := newConsumer(t, c)
	m.InstanceID = &instance
	return m
}

// join returns once the request waits or is answered.
func (m *consumer) join() *consumer {
	ctx, cancel := context.WithCancel(m.t.Context())
	req, answer := m.JoinGroupRequest, make(chan *kmsg.JoinGroupResponse, 1)
	m.hangUp, m.answer = cancel, answer
	go func() { answer <- m.c.Join(ctx, &req, Client{ID: "test"}) }()
	synctest.Wait()
	return m
}

func (m *consumer) joined() *kmsg.JoinGroupResponse {
	m.t.Helper()
	synctest.Wait()
	require.Len(m.t, m.answer, 1, "the join is still waiting")
	resp := <-m.answer
	if resp.ErrorCode == 0 {
		m.MemberID, m.generation = resp.MemberID, resp.Generation
	}
	return resp
}

// sync assigns each of the others its own id.
func (m *consumer) sync(others ...*consumer) *kmsg.SyncGroupResponse {
	req := &kmsg.SyncGroupRequest{Group: m.Group, MemberID: m.MemberID, InstanceID: m.InstanceID, Generation: m.generation}
	for _, other := range others {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.MemberID, MemberAssignment: []byte(other.MemberID)})
	}
	return m.c.Sync(m.t.Context(), req)
}

func (m *consumer) heartbeat() int16 {
	return m.c.Heartbeat(&kmsg.HeartbeatRequest{Group: m.Group, MemberID: m.MemberID, InstanceID: m.InstanceID, Generation: m.generation}).ErrorCode
}

// beatFor returns the last heartbeat's code.
func (m *consumer) beatFor(d time.Duration) (code int16) {
	for range d / time.Second {
		time.Sleep(time.Second)
		code = m.heartbeat()
	}
	return code
}

func (m *consumer) commit() int16 {
	req := &kmsg.OffsetCommitRequest{Group: m.Group, MemberID: m.MemberID, InstanceID: m.InstanceID, Generation: m.generation}
	return m.c.Commit(req, at(1))
}

func at(offset int64) map[Partition]Position {
	return map[Partition]Position{{Topic: "orders", TopicID: "id", Index: 3}: {Offset: offset, Metadata: "note"}}
}

// commitAlone commits as a tool does, from outside the group.
func commitAlone(c *Coordinator, id string, positions map[Partition]Position) int16 {
	return c.Commit(&kmsg.OffsetCommitRequest{Group: id, Generation: -1}, positions)
}

// pair makes a stable group that the first leads.
func pair(leader, follower *consumer) (_, _ *consumer) {
	leader.join().joined()
	follower.join()
	leader.join().joined()
	follower.joined()
	require.Zero(leader.t, leader.sync(leader, follower).ErrorCode)
	return leader, follower
}
