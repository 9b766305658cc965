package remote

import (
	"bytes"
	"crypto/x509"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"
	"testing/synctest"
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

// writeRecorder is a socket that notes the size of each write.
type writeRecorder struct {
	net.Conn
	sizes []int
}

func (w *writeRecorder) Write(p []byte) (int, error) {
	w.sizes = append(w.sizes, len(p))
	return len(p), nil
}

func TestAFastBodyGoesInLargeWritesAndASlowOneIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writes := func(body io.Reader) []int {
			raw := &writeRecorder{}
			socket := &bufferedConn{Conn: raw}
			_, err := (&bulkConn{Conn: socket, socket: socket}).ReadFrom(body)
			require.NoError(t, err)
			return raw.sizes
		}
		fast := iotest.HalfReader(bytes.NewReader(make([]byte, 2*writeSize+1)))
		require.Equal(t, []int{writeSize, writeSize, 1}, writes(fast))
		limited := slow{new(http.Request), 2 * flushAfter, bytes.NewReader(make([]byte, 3))}
		require.Equal(t, []int{1, 1, 1}, writes(limited))
	})
}
