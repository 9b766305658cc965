package s3

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/amazon"
)

// These tests only load settings, which makes no request but to the metadata service that they start.

// onFakeHost replaces the developer's AWS settings with those of an EC2 host. It counts the requests for its region.
func onFakeHost(t *testing.T, region string) *atomic.Int32 {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/latest/api/token":
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
			fmt.Fprint(w, "token")
		case r.URL.Path == "/latest/dynamic/instance-identity/document" && region != "":
			asked.Add(1)
			fmt.Fprintf(w, `{"region":%q}`, region)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	for _, pair := range os.Environ() {
		if key, _, _ := strings.Cut(pair, "="); strings.HasPrefix(key, "AWS_") {
			t.Setenv(key, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	return &asked
}

func TestAnEC2HostUsesItsOwnRegion(t *testing.T) {
	const host, endpoint = "us-gov-west-1", "http://127.0.0.1:1"
	keys := map[string]string{"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
	for name, c := range map[string]struct {
		config Config
		env    map[string]string
		want   string
	}{
		"with its role":                 {want: host},
		"with keys":                     {env: keys, want: host},
		"with its role, at an endpoint": {config: Config{Endpoint: endpoint}, want: host},
		"not with another service":      {config: Config{Endpoint: endpoint}, env: keys, want: defaultRegion},
		"not with that service's file":  {config: Config{Endpoint: endpoint, CredentialsFile: "keys"}, want: defaultRegion},
		"not over the URL":              {config: Config{Region: "eu-west-3"}, want: "eu-west-3"},
		"not over the environment":      {env: map[string]string{"AWS_REGION": "eu-west-3"}, want: "eu-west-3"},
		"not if told not to ask":        {env: map[string]string{"AWS_EC2_METADATA_DISABLED": "true"}, want: defaultRegion},
	} {
		t.Run(name, func(t *testing.T) {
			asked := onFakeHost(t, host)
			for key, value := range c.env {
				t.Setenv(key, value)
			}
			got, err := loadSettings(t.Context(), c.config)
			require.NoError(t, err)
			require.Equal(t, c.want, got.Region)
			require.Equal(t, c.want == host, asked.Load() > 0)
		})
	}
}

func TestAGuessedRegionIsNamed(t *testing.T) {
	onFakeHost(t, "")
	got, err := loadSettings(t.Context(), Config{})
	require.NoError(t, err)
	require.Equal(t, defaultRegion, got.Region)
	require.ErrorContains(t, got.explainGuess(os.ErrDeadlineExceeded), "set region=")
}

func TestADirectoryBucketsEndpointIsFoundInTheEnvironment(t *testing.T) {
	asked := onFakeHost(t, "us-west-2")
	t.Setenv("AWS_ENDPOINT_URL_S3", "https://s3express-usw2-az1.us-west-2.amazonaws.com")
	_, err := loadSettings(t.Context(), Config{Bucket: "logs"})
	require.ErrorIs(t, err, amazon.ErrDirectoryBucket)
	require.Zero(t, asked.Load())
}
