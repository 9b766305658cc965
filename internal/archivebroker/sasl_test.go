package archivebroker

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archivebroker/sasl"
)

func withUsers(t testing.TB) Options {
	path := filepath.Join(t.TempDir(), "users")
	require.NoError(t, os.WriteFile(path, []byte("ann=secret"), 0o600))
	users, err := sasl.Load(path)
	require.NoError(t, err)
	return Options{Users: users}
}

func (c *client) handshake(version int16, mechanism string) int16 {
	return c.ask(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).(*kmsg.SASLHandshakeResponse).ErrorCode
}

func (c *client) signIn(password string) int16 {
	return c.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00ann\x00" + password)}).(*kmsg.SASLAuthenticateResponse).ErrorCode
}

func TestSigningIn(t *testing.T) {
	bubble(t, withUsers(t), func(t *testing.T, r *fixture) {
		c := r.connect()
		require.Zero(t, c.handshake(1, "PLAIN"))
		require.Zero(t, c.signIn("secret"))
		time.Sleep(2 * stallTimeout)
		c.metadata()

		bare := r.connect()
		require.Zero(t, bare.handshake(0, "PLAIN"))
		bare.write(append(claim(11), "\x00ann\x00secret"...))
		require.Empty(t, bare.readFrame())
		bare.metadata()
	})
}

func TestNothingIsServedBeforeSigningIn(t *testing.T) {
	bubble(t, withUsers(t), func(t *testing.T, r *fixture) {
		c := r.connect()
		require.Zero(t, c.handshake(1, "SCRAM-SHA-256"))
		c.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=ann,r=nonce")})
		c.send(fetchOf(0))
		c.requireEnd(0, "Fetch before signing in")

		c = r.connect()
		require.Zero(t, c.handshake(1, "PLAIN"))
		require.Equal(t, kerr.SaslAuthenticationFailed.Code, c.signIn("wrong"))
		c.requireEnd(0, `"ann" failed`)

		c = r.connect()
		require.Equal(t, kerr.IllegalSaslState.Code, c.signIn("secret"))
		c.requireEnd(0, "without a handshake")

		c = r.connect()
		require.Equal(t, kerr.UnsupportedSaslMechanism.Code, c.handshake(1, "GSSAPI"))
		c.requireEnd(0, "GSSAPI")

		c = r.connect()
		c.write(claim(smallRequest + 1))
		c.requireEnd(0, "before signing in")

		r.connect().requireEnd(stallTimeout, "not signed in")
	})
}

func TestSASLWithoutUsersIsRefused(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		require.Equal(t, kerr.IllegalSaslState.Code, r.connect().handshake(1, "PLAIN"))
	})
}
