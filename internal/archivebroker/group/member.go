package group

import (
	"bytes"
	"crypto/rand"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// overhead stands for the memory of a record beside its strings.
const overhead = 128

type member struct {
	id string
	// instance is set for a static member, which keeps its place over a restart.
	instance   *string
	client     Client
	protocols  []kmsg.JoinGroupRequestProtocol
	assignment []byte

	session, rebalance time.Duration
	expires            time.Time

	// These are set while a request waits. Each has room for its one answer.
	joining chan kmsg.JoinGroupResponse
	syncing chan kmsg.SyncGroupResponse
}

// newMember copies what it keeps, so that the request's buffer can go.
func newMember(req *kmsg.JoinGroupRequest, client Client) *member {
	m := &member{
		id: req.MemberID, instance: req.InstanceID, client: client,
		session:   time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
		rebalance: min(time.Duration(req.RebalanceTimeoutMillis)*time.Millisecond, maxSession),
		joining:   make(chan kmsg.JoinGroupResponse, 1),
	}
	if m.id == "" {
		m.id = client.ID[:min(len(client.ID), maxIDLength)] + "-" + rand.Text()
	}
	if m.rebalance <= 0 {
		m.rebalance = m.session
	}
	for _, p := range req.Protocols {
		m.protocols = append(m.protocols, kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	m.touch()
	return m
}

func (m *member) touch() { m.expires = time.Now().Add(m.session) }

func (m *member) waiting() bool { return m.joining != nil || m.syncing != nil }

func (m *member) size() int {
	n := overhead + len(m.id) + len(m.client.ID)
	if m.instance != nil {
		n += len(*m.instance)
	}
	for _, p := range m.protocols {
		n += overhead + len(p.Name) + len(p.Metadata)
	}
	return n
}

func (m *member) subscription(protocol string) (metadata []byte, supported bool) {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

func (m *member) subscribesLike(other *member) bool {
	return slices.EqualFunc(m.protocols, other.protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

func (m *member) answerJoin(resp kmsg.JoinGroupResponse) {
	if m.joining != nil {
		m.joining <- resp
		m.joining = nil
		m.touch()
	}
}

func (m *member) answerSync(resp kmsg.SyncGroupResponse) {
	if m.syncing != nil {
		m.syncing <- resp
		m.syncing = nil
		m.touch()
	}
}

// failWaiting ends the member's waiting requests with an error.
func (m *member) failWaiting(code int16) {
	m.answerJoin(joinError(code))
	m.answerSync(kmsg.SyncGroupResponse{ErrorCode: code})
}

func joinError(code int16) kmsg.JoinGroupResponse {
	return kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1}
}
