package remote

import (
	"bytes"
	"crypto/x509"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestABodyArrivesWholeWhateverItsSize(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	plain, secure := httptest.NewServer(echo), httptest.NewTLSServer(echo)
	defer plain.Close()
	defer secure.Close()
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	client := NewClient(&Transport{stall: time.Minute, base: Fixed(newBase(time.Minute, roots))})
	random := rand.NewChaCha8([32]byte{})

	for _, url := range []string{plain.URL, secure.URL} {
		for _, size := range []int{1, 4097, writeSize - 1, writeSize, writeSize + 1, 8 * writeSize} {
			data := make([]byte, size)
			_, _ = random.Read(data)
			response, err := client.Post(url, "", bytes.NewReader(data))
			require.NoError(t, err)
			got, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.True(t, bytes.Equal(data, got), "%d bytes to %s", size, url)
		}
	}
}
