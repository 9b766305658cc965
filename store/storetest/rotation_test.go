package storetest_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// replace points path at new content, as Kubernetes does with a Secret.
func (r *fixture) replace(path, content string) {
	target := filepath.Join(r.TempDir(), "content")
	require.NoError(r, os.WriteFile(target, []byte(content), 0o600))
	require.NoError(r, os.Symlink(target, path+".new"))
	require.NoError(r, os.Rename(path+".new", path))
}

// credentials returns a file with the server's secret, or with a wrong one under the same name.
func (r *fixture) credentials(right bool) string {
	format, name, secret := "[default]\r\naws_access_key_id = %s\r\naws_secret_access_key = %s\r\n", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
	if r.name == "azure" {
		format, name, secret = "\ufeffAccountName=%s; accountkey=%s\r\n", "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY"
	}
	if !right {
		return fmt.Sprintf(format, os.Getenv(name), base64.StdEncoding.EncodeToString([]byte("wrong")))
	}
	return fmt.Sprintf(format, os.Getenv(name), os.Getenv(secret))
}

func (r *fixture) requireBrokenFileIsLogged(file string) {
	r.Helper()
	require.Empty(r, r.log.String())
	r.replace(file, "a stray secret")
	require.NoError(r, r.put("key", nil), "the last good file stays in use")
	require.Contains(r, r.log.String(), `"level":"warn"`)
	require.Contains(r, r.log.String(), file)
	require.NotContains(r, r.log.String(), "stray")
}

func onS3AndAzure(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for _, name := range []string{"s3", "versitygw", "azure"} {
		t.Run(name, func(t *testing.T) { onServer(t, name, test) })
	}
}

func TestCredentialsRotateWithoutReopening(t *testing.T) {
	onS3AndAzure(t, func(r *fixture) {
		file := filepath.Join(r.TempDir(), "credentials")
		require.ErrorContains(r, r.openError(r.Bucket.URL+"&credentials_file="+file), file)
		r.replace(file, "a stray secret")
		err := r.openError(r.Bucket.URL + "&credentials_file=" + file)
		require.ErrorContains(r, err, file)
		require.NotContains(r, err.Error(), "stray")

		r.replace(file, r.credentials(true))
		r.with("credentials_file=" + file)
		r.requireBrokenFileIsLogged(file)
		r.replace(file, r.credentials(false))
		require.ErrorIs(r, r.put("key", nil), store.ErrDenied)
		r.replace(file, r.credentials(true))
		require.NoError(r, r.put("key", nil))
	})
}

func TestTheSharedCredentialsFileOfAWSRotatesToo(t *testing.T) {
	r := newFixture(t, "s3")
	file, wrong := filepath.Join(t.TempDir(), "credentials"), r.credentials(false)
	r.replace(file, r.credentials(true))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	r.reopen(time.Minute, storeurl.Options{})
	r.requireBrokenFileIsLogged(file)
	r.replace(file, wrong)
	require.ErrorIs(t, r.put("key", nil), store.ErrDenied)
}

// secured puts TLS in front of the store. Requests for a key named "stalled"
// are never read. renew gives it a certificate of a new authority, which is returned as PEM.
func (r *fixture) secured() (renew func() string) {
	_, endpoint := r.address()
	target, err := url.Parse(endpoint)
	require.NoError(r, err)
	target.Path = ""
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/stalled") {
			<-r.Context().Done()
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	var config atomic.Pointer[tls.Config]
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return config.Load(), nil }}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	r.Cleanup(server.Close)
	r.Bucket.URL = strings.Replace(r.Bucket.URL, target.String(), server.URL, 1)
	return func() string {
		authority := testenv.NewAuthority(r)
		config.Store(&tls.Config{SessionTicketsDisabled: true, Certificates: []tls.Certificate{authority.Issue(r, "store").Certificate}})
		server.CloseClientConnections()
		pem, err := os.ReadFile(authority.CertPath)
		require.NoError(r, err)
		return string(pem)
	}
}

func TestAPrivateAuthorityIsTrustedAndRotates(t *testing.T) {
	onS3AndAzure(t, func(r *fixture) {
		renew, file := r.secured(), filepath.Join(r.TempDir(), "ca.pem")
		first := renew()
		require.ErrorContains(r, r.openError(r.Bucket.URL), "ca_file")
		r.replace(file, "no certificate")
		require.ErrorContains(r, r.openError(r.Bucket.URL+"&ca_file="+file), "no PEM certificate")
		r.replace(file, first)
		require.ErrorContains(r, r.openError(strings.Replace(r.Bucket.URL, "127.0.0.1", "localhost", 1)+"&ca_file="+file), "localhost")
		r.with("ca_file=" + file)
		r.requireBrokenFileIsLogged(file)

		second := renew()
		require.ErrorContains(r, r.put("key", nil), "unknown authority")
		r.replace(file, second)
		data := random(1 << 20)
		require.NoError(r, r.put("key", data))
		r.requireStored("key", data)
	})
}

func TestABodyThatTLSCannotSendTimesOut(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		file := filepath.Join(r.TempDir(), "ca.pem")
		r.replace(file, r.secured()())
		r.with("ca_file=" + file)
		r.reopen(time.Second, storeurl.Options{})
		require.ErrorContains(r, r.put("stalled", make([]byte, large-2*small)), "gave up")
	})
}
