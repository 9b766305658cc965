package storetest_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

func TestAWrongCredentialIsNamedAndNotShown(t *testing.T) {
	wrong := base64.StdEncoding.EncodeToString([]byte("the wrong secret"))
	for name, variable := range map[string]string{"s3": "AWS_SECRET_ACCESS_KEY", "azure": "AZURE_STORAGE_KEY"} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, name)
			t.Setenv(variable, wrong)
			err := r.openError(r.Bucket.URL)
			require.ErrorIs(t, err, store.ErrDenied)
			require.ErrorContains(t, err, variable)
			require.NotContains(t, err.Error(), wrong)
		})
	}
}

func TestUnreadableGoogleCredentialsAreNamed(t *testing.T) {
	r := newFixture(t, "gcs")
	require.Equal(t, os.DevNull, os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
	err := r.openError(strings.Replace(r.Bucket.URL, "http://", "https://", 1))
	require.ErrorIs(t, err, store.ErrDenied)
	require.ErrorContains(t, err, "GOOGLE_APPLICATION_CREDENTIALS")
}

func TestAConnectionStringGivesTheEndpointAndKey(t *testing.T) {
	r := newFixture(t, "azure")
	container, endpoint := r.address()
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", fmt.Sprintf("AccountName=%s;AccountKey=%s;BlobEndpoint=%s;",
		os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_KEY"), endpoint))
	t.Setenv("AZURE_STORAGE_KEY", "")
	require.NoError(t, r.openError("azblob://"+container))
}

func TestAReadOnlySASReadsAndIsNeverShown(t *testing.T) {
	r := newFixture(t, "azure")
	r.seed("key", []byte("x"))
	container, _ := r.address()
	key, err := azblob.NewSharedKeyCredential(os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_KEY"))
	require.NoError(t, err)
	token, err := sas.BlobSignatureValues{ContainerName: container, Permissions: "rl", ExpiryTime: time.Now().Add(time.Hour)}.SignWithSharedKey(key)
	require.NoError(t, err)
	t.Setenv("AZURE_STORAGE_KEY", "")
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "?"+token.Encode())

	r.reopen(time.Minute, storeurl.Options{})
	require.NoError(t, operations(t.Context(), r.store)["get"]())
	require.ErrorIs(t, r.put("key", nil), store.ErrDenied)
	for _, fault := range []testenv.Fault{testenv.Outage, testenv.Answer(http.StatusForbidden, "")} {
		r.Heal()
		r.Inject(testenv.Rule{Fault: fault})
		for name, operation := range operations(t.Context(), r.store) {
			err := operation()
			require.Error(t, err, name)
			require.NotContains(t, err.Error(), "sig=", name)
		}
	}
}
