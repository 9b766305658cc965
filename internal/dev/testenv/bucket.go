package testenv

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

const (
	storeUser     = "sediment"
	storePassword = "not-a-secret"
	// storeKey is storePassword in base64, as Azure wants it.
	storeKey = "bm90LWEtc2VjcmV0"
)

// Bucket is an empty store of one test's own.
type Bucket struct {
	URL string
	// Env holds the KEY=value pairs that a child process needs. [Main] has set
	// them in this one, so parallel tests can open URL by any means.
	Env []string
}

// Open opens the bucket for writing.
func (b Bucket) Open(tb testing.TB) store.Store {
	tb.Helper()
	s, err := storeurl.Open(tb.Context(), b.URL, storeurl.Options{Write: true})
	require.NoError(tb, err)
	return s
}

// Directory returns a store in a temporary directory. It needs no server.
func Directory(tb testing.TB) Bucket {
	tb.Helper()
	return Bucket{URL: (&url.URL{Scheme: "file", Path: tb.TempDir()}).String(), Env: storeEnv()}
}

// storeEnv gives static credentials, and closes every other place where an SDK
// would look for some.
func storeEnv() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + storeUser,
		"AWS_SECRET_ACCESS_KEY=" + storePassword,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AZURE_STORAGE_ACCOUNT=" + storeUser,
		"AZURE_STORAGE_KEY=" + storeKey,
		"AZURE_TOKEN_CREDENTIALS=EnvironmentCredential",
		"GOOGLE_APPLICATION_CREDENTIALS=" + os.DevNull,
	}
}

// useStoreEnv replaces the developer's own cloud settings with storeEnv.
func useStoreEnv() {
	for _, pair := range os.Environ() {
		key, _, _ := strings.Cut(pair, "=")
		for _, prefix := range []string{"AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_", "MINIO_"} {
			if strings.HasPrefix(key, prefix) {
				_ = os.Unsetenv(key) // The key is valid: it was set.
			}
		}
	}
	for _, pair := range storeEnv() {
		key, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(key, value) // Fails only for a malformed key.
	}
}

// UseStoreEnv does for a program what [Main] does for tests: it replaces the
// developer's own cloud settings. It returns the pairs that a child process needs.
func UseStoreEnv() []string {
	useStoreEnv()
	return storeEnv()
}

func newBucket(tb testing.TB, scheme, endpoint string) Bucket {
	tb.Helper()
	b := Bucket{
		URL: fmt.Sprintf("%s://test-%s/archive?endpoint=%s", scheme, strings.ToLower(rand.Text()), endpoint),
		Env: storeEnv(),
	}
	_, err := storeurl.Open(tb.Context(), b.URL, storeurl.Options{CreateBucket: true})
	require.NoError(tb, err)
	return b
}
