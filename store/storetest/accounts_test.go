package storetest_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// One process may have two stores of a kind, and its environment can describe only one.

func TestEachS3URLHasItsOwnProfile(t *testing.T) {
	first, second := newFixture(t, "s3"), newFixture(t, "versitygw")
	profiles := first.file(first.credentials(false) + strings.Replace(first.credentials(true), "default", "right", 1))
	t.Setenv("AWS_SECRET_ACCESS_KEY", "of another account")

	t.Run("in credentials_file", func(t *testing.T) {
		address := first.Bucket.URL + "&credentials_file=" + profiles
		require.ErrorIs(t, first.openError(address), store.ErrDenied)
		require.NoError(t, first.openError(address+"&profile=right"))
		t.Setenv("AWS_PROFILE", "right")
		require.NoError(t, first.openError(address))
		require.ErrorIs(t, first.openError(address+"&profile=default"), store.ErrDenied)
	})

	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", profiles)
	require.ErrorIs(t, first.openError(first.Bucket.URL), store.ErrDenied)
	require.ErrorContains(t, first.openError(first.Bucket.URL+"&profile=misspelt"), "misspelt")
	first.with("profile=right&region=eu-west-3")
	second.with("profile=right")
	for _, r := range []*fixture{first, second} {
		require.NoError(t, r.put(r.server, nil))
	}
	for _, r := range []*fixture{first, second} {
		require.Equal(t, []string{r.server}, r.keys(r.direct))
	}
}

func TestAnAzureURLNamesItsAccount(t *testing.T) {
	r := newFixture(t, "azure")
	file := r.file(r.credentials(true))
	require.ErrorContains(t, r.openError(r.Bucket.URL+"&account=other&credentials_file="+file), "another account")
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=other;AccountKey=b3RoZXI=")
	require.ErrorIs(t, r.openError(r.Bucket.URL), store.ErrDenied)
	require.NoError(t, r.openError(r.Bucket.URL+"&account=sediment"))
	require.NoError(t, r.openError(r.Bucket.URL+"&credentials_file="+file))
}

func TestAGCSURLNamesItsProject(t *testing.T) {
	r := newFixture(t, "gcs")
	t.Setenv("GOOGLE_CLOUD_PROJECT", "other")
	created := r.Inject(testenv.Rule{Fault: (*testenv.Exchange).Pass, Match: func(r testenv.Request) bool {
		return r.Method == http.MethodPost && r.URL.Query().Get("project") == "mine"
	}})
	r.Bucket.URL = strings.Replace(r.Bucket.URL, "://test-", "://new-", 1) + "&project=mine"
	r.reopen(time.Minute, storeurl.Options{CreateBucket: true})
	require.Equal(t, 1, created())
}
