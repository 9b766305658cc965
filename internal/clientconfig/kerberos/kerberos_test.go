package kerberos_test

import (
	"bytes"
	"context"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/clientconfig/kerberos"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const broker = "broker.test:9092"

// realm is a real KDC with the user ann, and a broker that nothing connects to.
type realm struct {
	*testenv.KDC
	t            *testing.T
	login        kerberos.Login
	brokerKeytab string
	// ahead is added to the mechanism's clock.
	ahead time.Duration
	log   strings.Builder
}

func newRealm(t *testing.T) *realm {
	t.Parallel()
	kdc := testenv.NewKDC(t)
	return &realm{
		KDC: kdc, t: t, brokerKeytab: kdc.Keytab(t, "kafka/broker.test"),
		login: kerberos.Login{Principal: "ann", Keytab: kdc.Keytab(t, "ann"), Service: "kafka", Config: kdc.ConfigPath},
	}
}

func (r *realm) mechanism() *kerberos.Mechanism {
	m, err := kerberos.New(r.login, zerolog.New(&r.log))
	require.NoError(r.t, err)
	m.SetClock(func() time.Time { return time.Now().Add(r.ahead) })
	return m
}

// ticket signs in, and returns what the broker finds in the ticket.
func (r *realm) ticket(m *kerberos.Mechanism, address string) messages.EncTicketPart {
	r.t.Helper()
	_, hello, err := m.Authenticate(r.t.Context(), address)
	require.NoError(r.t, err)
	_, body, _ := bytes.Cut(hello, []byte{0x12, 1, 2, 2, 1, 0}) // the end of the mechanism's OID, and the token's type
	var request messages.APReq
	require.NoError(r.t, request.Unmarshal(body))
	keys, err := keytab.Load(r.brokerKeytab)
	require.NoError(r.t, err)
	require.NoError(r.t, request.Ticket.DecryptEncPart(keys, nil))
	ticket := request.Ticket.DecryptedEncPart
	require.NoError(r.t, request.DecryptAuthenticator(ticket.Key))
	require.Equal(r.t, r.login.Principal+"@"+testenv.Realm, ticket.CName.PrincipalNameString()+"@"+ticket.CRealm)
	return ticket
}

// refresh moves the clock until tickets are due, and waits for the KDC, as a connection on a busy machine may not.
func (r *realm) refresh(m *kerberos.Mechanism) {
	r.ahead += kerberos.RefreshAfter
	_, _, _ = m.Authenticate(r.t.Context(), broker)
	waitForKDC(m)
}

func waitForKDC(m *kerberos.Mechanism) {
	_, _, _ = m.Fetches().Do("broker.test", func() (any, error) { return nil, nil })
}

func (r *realm) requireRefused(m *kerberos.Mechanism, address, want string) {
	r.t.Helper()
	_, _, err := m.Authenticate(r.t.Context(), address)
	require.ErrorIs(r.t, err, kerberos.ErrNoTicket)
	require.ErrorContains(r.t, err, want)
}

func TestConnectionsShareATicketUntilItIsDue(t *testing.T) {
	r := newRealm(t)
	m := r.mechanism()
	var connections sync.WaitGroup
	for range 200 {
		connections.Go(func() {
			_, _, err := m.Authenticate(t.Context(), broker)
			assert.NoError(t, err)
		})
	}
	connections.Wait()
	first := r.ticket(m, broker)
	require.Equal(t, first.Key, r.ticket(m, "Broker.Test.:9093").Key)
	r.refresh(m)
	require.NotEqual(t, first.Key, r.ticket(m, broker).Key)
}

func TestATicketThatHasExpiredIsReplaced(t *testing.T) {
	r := newRealm(t)
	r.Admin(t, testenv.Realm, "modprinc", "-maxlife", "6 seconds", "ann")
	m := r.mechanism()
	first := r.ticket(m, broker)
	time.Sleep(time.Until(first.EndTime)) // the KDC's clock cannot be faked
	require.True(t, r.ticket(m, broker).EndTime.After(first.EndTime))
}

func TestTicketsOutlastAnOutageOfTheKDC(t *testing.T) {
	r := newRealm(t)
	m := r.mechanism()
	first := r.ticket(m, broker)
	r.Stop()
	for range 3 {
		r.refresh(m)
		require.Equal(t, first.Key, r.ticket(m, broker).Key)
	}
	require.Equal(t, 1, strings.Count(r.log.String(), "going on with the last one"))

	r.ahead = time.Until(first.EndTime)
	r.requireRefused(m, broker, "no KDC of SEDIMENT.TEST can be reached")
	r.Start(t)
	require.NotEqual(t, first.Key, r.ticket(m, broker).Key)
}

func TestARotatedKeytabIsTakenUp(t *testing.T) {
	r := newRealm(t)
	m := r.mechanism()
	first := r.ticket(m, broker)
	// The file gains the new keys, and keeps the old ones.
	r.Admin(t, testenv.Realm, "ktadd", "-k", r.login.Keytab, "ann")
	r.refresh(m)
	second := r.ticket(m, broker)
	require.NotEqual(t, first.Key, second.Key)

	require.NoError(t, os.WriteFile(r.login.Keytab, []byte{5}, 0o600))
	r.refresh(m)
	require.Equal(t, second.Key, r.ticket(m, broker).Key, "while the file is half written")
}

func TestEveryKindOfAESKeyWorks(t *testing.T) {
	r := newRealm(t)
	for _, kind := range []string{"aes128-sha1", "aes256-sha1", "aes128-sha2", "aes256-sha2"} {
		r.login.Principal, r.login.Keytab = kind, r.Keytab(t, kind, "-e", kind)
		r.ticket(r.mechanism(), broker)
	}
	// As in a new FreeIPA realm, every key is of the newest kind.
	r.Admin(t, testenv.Realm, "cpw", "-randkey", "-e", "aes256-sha2", "krbtgt/"+testenv.Realm)
	r.brokerKeytab = r.Keytab(t, "kafka/new.test", "-e", "aes256-sha2")
	r.Admin(t, testenv.Realm, "setstr", "kafka/new.test", "session_enctypes", "aes256-sha2")
	require.EqualValues(t, etypeID.AES256_CTS_HMAC_SHA384_192, r.ticket(r.mechanism(), "new.test:9092").Key.KeyType)
}

func TestBrokersInARealmThatTrustsOurs(t *testing.T) {
	r := newRealm(t)
	r.brokerKeytab = r.Keytab(t, "kafka/broker.other.test@"+testenv.OtherRealm)
	r.requireRefused(r.mechanism(), "broker.other.test:9092", "does not know the service krbtgt/OTHER.TEST")
	for _, name := range []string{testenv.Realm, testenv.OtherRealm} {
		r.Admin(t, name, "addprinc", "-pw", "trust", "krbtgt/"+testenv.OtherRealm+"@"+testenv.Realm)
	}
	r.ticket(r.mechanism(), "broker.other.test:9092")
}

func TestTheKDCsRefusalsAreExplained(t *testing.T) {
	r := newRealm(t)
	m := r.mechanism()
	r.requireRefused(m, "localhost:9092", "does not know the service kafka/localhost; check sasl.kerberos.service.name")
	r.Admin(t, testenv.Realm, "cpw", "-randkey", "ann")
	r.requireRefused(m, broker, "does not have the current key of ann")
	r.Admin(t, testenv.Realm, "modprinc", "-requires_preauth", "ann")
	r.requireRefused(m, broker, "does not have the current key of ann")
	r.Admin(t, testenv.Realm, "modprinc", "-allow_tix", "ann")
	r.requireRefused(m, broker, "KDC_ERR_CLIENT_REVOKED")
	r.Admin(t, testenv.Realm, "delprinc", "ann")
	r.requireRefused(m, broker, "does not know the principal ann")
}

func TestASilentKDCHoldsUpNoConnectionThatHasATicket(t *testing.T) {
	r := newRealm(t)
	m := r.mechanism()
	first := r.ticket(m, broker)
	r.Stop()
	silent, err := net.ListenPacket("udp", r.Address)
	require.NoError(t, err)
	defer silent.Close()

	r.ahead = kerberos.RefreshAfter
	require.Equal(t, first.Key, r.ticket(m, broker).Key)
	require.False(t, m.HasFailed("broker.test"), "the connection has not waited for the exchange to fail")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err = m.Authenticate(ctx, broker)
	require.ErrorContains(t, err, context.Canceled.Error())
	waitForKDC(m)
}

func TestASilentKDCIsNamedBeforeARequestTimesOut(t *testing.T) {
	r := newRealm(t)
	m := r.mechanism()
	// The exchange hangs, in a bubble whose clock is fake.
	synctest.Test(t, func(t *testing.T) {
		m.Fetches().DoChan("broker.test", func() (any, error) { <-t.Context().Done(); return nil, nil })
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_, _, err := m.Authenticate(ctx, broker)
		require.ErrorContains(t, err, "no KDC has answered for 8s")
	})
}
