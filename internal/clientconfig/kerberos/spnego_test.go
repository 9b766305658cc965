package kerberos_test

import (
	"encoding/base64"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/service"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/clientconfig/kerberos"
)

func TestAWebServerTakesATicketFromKinitsCache(t *testing.T) {
	r := newRealm(t)
	keys, err := keytab.Load(r.Keytab(t, "HTTP/web.test"))
	require.NoError(t, err)
	cache, userKeys := filepath.Join(t.TempDir(), "cache"), r.login.Keytab
	r.login = kerberos.Login{Service: kerberos.HTTPService, Config: r.ConfigPath}
	requireRefused := func(name, want string) {
		r.login.TicketCache = name
		_, err := kerberos.New(r.login, zerolog.Nop())
		require.ErrorContains(t, err, want)
	}
	requireRefused("KEYRING:persistent:0", "is not a file")
	requireRefused(userKeys, "not a ticket cache")
	requireRefused(cache, "run kinit")
	r.Kinit(t, "ann", userKeys, cache, "5s")
	requireRefused("FILE:"+cache, "ends at")

	r.Kinit(t, "ann", userKeys, cache, "1h")
	m := r.mechanism()
	header, err := m.Negotiate(t.Context(), "Web.Test.")
	require.NoError(t, err)
	encoded, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(header, "Negotiate "))
	require.NoError(t, err)
	var token spnego.SPNEGOToken
	require.NoError(t, token.Unmarshal(encoded))
	accepted, _, status := spnego.SPNEGOService(keys, service.DecodePAC(false)).AcceptSecContext(&token)
	require.True(t, accepted, status.Error())

	_, err = m.Negotiate(t.Context(), "alias.test")
	require.ErrorContains(t, err, "does not know the service HTTP/alias.test; give the server by the host name")
	require.NotErrorIs(t, err, kerberos.ErrNoKDC)
	r.Stop()
	_, err = m.Negotiate(t.Context(), "alias.test")
	require.ErrorIs(t, err, kerberos.ErrNoKDC)
}
