package gcs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

func TestRequestsCarryTheTokenOfTheNewestGoodCredentials(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path != "/token":
			fmt.Fprint(w, r.Header.Get("Authorization"))
		case r.FormValue("refresh_token") == "valid":
			fmt.Fprint(w, `{"access_token":"granted","token_type":"Bearer"}`)
		default:
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		}
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "credentials.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	var log strings.Builder
	ctx := zerolog.New(&log).WithContext(t.Context())
	write := func(content string) { require.NoError(t, os.WriteFile(file, []byte(content), 0o600)) }
	user := func(refreshToken string) string {
		return fmt.Sprintf(`{"type":"authorized_user","refresh_token":%q,"token_uri":"%s/token"}`, refreshToken, server.URL)
	}
	write(user("valid"))
	s := &service{client: server.Client()}
	require.NoError(t, s.authenticate(ctx, ""))
	ask := func() (reply, error) {
		return s.request(ctx, http.MethodGet, server.URL+"?upload_id=secret", http.Header{}, parts.Of(nil))
	}

	for _, c := range []struct{ content, logged string }{
		{user("valid"), ""},
		{`{"refresh_token":"secret`, "not JSON"},
		{fmt.Sprintf(`{"type":"service_account","private_key":"secret","token_uri":"%s/token"}`, server.URL), "not PEM"},
	} {
		write(c.content)
		got, err := ask()
		require.NoError(t, err)
		require.Equal(t, "Bearer granted", string(got.body))
		require.Contains(t, log.String(), c.logged)
		require.NotContains(t, log.String(), "secret")
	}

	write(user("revoked"))
	_, err := ask()
	require.ErrorIs(t, err, store.ErrDenied)
	require.NotContains(t, err.Error(), "secret")
}

func TestWhatAnExecutablePrintsIsNeverShown(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	file := filepath.Join(t.TempDir(), "credentials.json")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `{"type":"external_account","audience":"a","token_url":%q,
		"subject_token_type":"urn:ietf:params:oauth:token-type:jwt",
		"credential_source":{"executable":{"command":"echo a stray secret"}}}`, server.URL), 0o600))
	t.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "1")
	s := &service{client: server.Client()}
	require.NoError(t, s.authenticate(t.Context(), file))
	_, err := s.request(t.Context(), http.MethodGet, server.URL, http.Header{}, parts.Of(nil))
	require.ErrorIs(t, err, store.ErrDenied)
	require.NotContains(t, err.Error(), "stray")
}
