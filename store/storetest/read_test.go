package storetest_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
)

func TestABodyThatKeepsBreakingOffIsResumed(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		data := random(small)
		r.seed("key", data)
		hits := r.Inject(testenv.Rule{Fault: testenv.CutBody(1000)})
		got, err := r.readRange("key", 500, 9000)
		require.NoError(r, err)
		require.True(r, bytes.Equal(data[500:9500], got))
		require.Equal(r, 9, hits(), "each byte is fetched once, and progress renews the attempts")
	})
}

func TestAStalledOrCutBodyIsFetchedAgain(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		data := random(small)
		r.seed("key", data)
		r.reopen(time.Second, storeurl.Options{})

		r.Inject(testenv.Rule{Times: 1, Fault: testenv.StallBody(1000)})
		got, err := r.readRange("key", 0, small)
		require.NoError(r, err)
		require.True(r, bytes.Equal(data, got))

		r.Inject(testenv.Rule{Times: 1, Fault: testenv.CutBody(1000)})
		got, _, err = r.store.Get(r.Context(), "key")
		require.NoError(r, err)
		require.True(r, bytes.Equal(data, got))

		r.Inject(testenv.Rule{Times: 1, Fault: testenv.CutBody(100)})
		require.Equal(r, []string{"key"}, r.keys(r.store))
	})
}

func TestABodyThatNeverComesIsNotAShortObject(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.seed("key", random(small))
		hits := r.Inject(testenv.Rule{Fault: testenv.CutBody(0)})
		_, _, errGet := r.store.Get(r.Context(), "key")
		_, errRange := r.readRange("key", 0, small)
		for _, err := range []error{errGet, errRange} {
			require.ErrorContains(r, err, "gave up")
			require.NotErrorIs(r, err, io.ErrUnexpectedEOF)
		}
		require.Equal(r, 2*attempts, hits())
	})
}

func TestAResumedReadDoesNotMixTwoObjects(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.seed("key", random(small))
		r.Inject(testenv.Rule{Times: 1, Fault: testenv.CutBody(1000)})
		body, err := r.store.GetRange(r.Context(), "key", 0, small)
		require.NoError(r, err)
		defer body.Close()
		r.seed("key", random(small))
		_, err = io.ReadAll(body)
		require.ErrorContains(r, err, "replaced during the read")
	})
}

func TestAServerThatIgnoresTheRangeIsAnError(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusOK, "the whole object")})
		_, err := r.readRange("key", 4, 5)
		require.Error(r, err)
	})
}

func TestAnEmptyPageDoesNotEndAListing(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		pages := map[string][2]string{
			"s3": {
				`<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken></ListBucketResult>`,
				`<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>archive/dir/</Key></Contents><Contents><Key>archive/key</Key></Contents></ListBucketResult>`,
			},
			"azure": {
				`<EnumerationResults><Blobs/><NextMarker>more</NextMarker></EnumerationResults>`,
				`<EnumerationResults><Blobs><Blob><Name>archive/dir</Name><Properties><ResourceType>directory</ResourceType></Properties></Blob>` +
					`<Blob><Name>archive/key</Name><Properties/></Blob></Blobs></EnumerationResults>`,
			},
			"gcs": {`{"nextPageToken":"more"}`, `{"items":[{"name":"archive/dir/"},{"name":"archive/key"}]}`},
		}[r.name]
		hasToken := func(r testenv.Request) bool { return bytes.Contains([]byte(r.URL.RawQuery), []byte("=more")) }
		r.Inject(testenv.Rule{Match: hasToken, Fault: testenv.Answer(http.StatusOK, pages[1])})
		r.Inject(testenv.Rule{Times: 1, Fault: testenv.Answer(http.StatusOK, pages[0])})
		require.Equal(r, []string{"key"}, r.keys(r.store), "a directory is no object")
	})
}
