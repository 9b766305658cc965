package azure

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANamedAccountGetsOnlyItsOwnSecrets(t *testing.T) {
	const mine = "https://mine.blob.core.windows.net"
	for _, c := range []struct{ connection, account, endpoint, secret string }{
		{"", "", mine, "key"},
		{"", "mine", mine, "key"},
		{"", "other", mine, ""},
		{"AccountName=other;AccountKey=theirs", "mine", mine, "key"},
		{"BlobEndpoint=https://mine2.blob.core.windows.net;SharedAccessSignature=theirs", "other", mine, ""},
		{"BlobEndpoint=" + mine + ";SharedAccessSignature=sas", "other", mine, "sas"},
		{"AccountKey=own;EndpointSuffix=example", "", "https://mine.blob.example", "own"},
	} {
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", c.connection)
		t.Setenv("AZURE_STORAGE_ACCOUNT", c.account)
		t.Setenv("AZURE_STORAGE_KEY", "key")
		t.Setenv("AZURE_STORAGE_SAS_TOKEN", "")
		got := accountFromEnv("mine")
		require.Equal(t, c.endpoint, got.endpoint, c)
		require.Equal(t, c.secret, got.key+got.sas, c)
	}
}
