package sasl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	client "github.com/twmb/franz-go/pkg/sasl"
	plainclient "github.com/twmb/franz-go/pkg/sasl/plain"
	scramclient "github.com/twmb/franz-go/pkg/sasl/scram"
)

func testUsers(t *testing.T) *Users {
	users, err := newUsers(map[string]string{"ann": "secret", "bob": "other"})
	require.NoError(t, err)
	return users
}

// signIn returns what the client sent, and the server's verdict. The client checks the server's signature.
func signIn(t *testing.T, users *Users, mechanism client.Mechanism) (sent [][]byte, _ error) {
	session, message, err := mechanism.Authenticate(t.Context(), "")
	require.NoError(t, err)
	for exchange := users.Begin(mechanism.Name()); ; {
		sent = append(sent, message)
		reply, done, err := exchange(message)
		if err != nil {
			require.False(t, done)
			return sent, err
		}
		_, message, err = session.Challenge(reply)
		if require.NoError(t, err); done {
			return sent, nil
		}
	}
}

func TestOnlyTheRightPasswordSignsIn(t *testing.T) {
	users := testUsers(t)
	for _, c := range []struct{ actAs, name, password, refusal string }{
		{"", "ann", "secret", ""},
		{"ann", "ann", "secret", ""},
		{"", "ann", "other", `"ann" failed`},
		{"bob", "ann", "secret", `"ann" failed`},
		{"", "eve", "secret", "an unknown user"},
	} {
		auth := scramclient.Auth{Zid: c.actAs, User: c.name, Pass: c.password}
		for _, mechanism := range []client.Mechanism{
			plainclient.Auth{Zid: c.actAs, User: c.name, Pass: c.password}.AsMechanism(), auth.AsSha256Mechanism(), auth.AsSha512Mechanism(),
		} {
			if _, err := signIn(t, users, mechanism); c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
		}
	}
	_, _, err := users.Begin(plain)(nil)
	require.Error(t, err)
}

func TestSCRAMCannotBeReplayed(t *testing.T) {
	users := testUsers(t)
	sent, err := signIn(t, users, scramclient.Auth{User: "ann", Pass: "secret"}.AsSha256Mechanism())
	require.NoError(t, err)
	exchange := users.Begin("SCRAM-SHA-256")
	_, _, err = exchange(sent[0])
	require.NoError(t, err)
	_, _, err = exchange(sent[1])
	require.ErrorIs(t, err, errSCRAM)
}

func TestUsersFileAsEditorsSaveIt(t *testing.T) {
	want := map[string]string{"ann": "pa=ss:", "bob@example.com": "a b#c"}
	const tidy = "# users\nann=pa=ss:\n\nbob@example.com:a b#c\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(tidy, ""), "\x00") + "\x00"
	for _, text := range []string{
		tidy, utf16, "\ufeff" + tidy, strings.ReplaceAll(tidy, "\n", "\r\n"), strings.ReplaceAll(tidy, "\n", "\r"),
		"\tann = pa=ss: \n  # comment\n\ufeffbob@example.com\u00a0: a b#c",
	} {
		got, err := parse([]byte(text))
		require.NoError(t, err, "%q", text)
		require.Equal(t, want, got, "%q", text)
	}
}

func TestBadLinesAreNamedAndNotQuoted(t *testing.T) {
	for line, reason := range map[string]string{
		"hunter2":              "is not name=password",
		"bob=":                 "is not name=password",
		"=hunter2":             "is not name=password",
		"bob hunter2=":         "is not name=password",
		"bob hunter2=x":        "has a name with",
		"ann=hunter2":          `names user "ann" again`,
		`bob="hunter2"`:        "has quotes or a comment",
		"bob=hunter2 # my pet": "has quotes or a comment",
		"bob=hunter2\u00a0x":   "has a no-break space",
		"bob=hunter2e\u0301":   "has a no-break space or a detached accent",
		"bob=hunter2\xe9":      "is not text in UTF-8",
	} {
		_, err := parse([]byte("ann=secret\r\n\r\n" + line))
		require.ErrorContains(t, err, "line 3 "+reason)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err := parse([]byte("# nobody\n"))
	require.ErrorContains(t, err, "no users")
}
