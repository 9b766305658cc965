package storetest_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/s3"
	"github.com/sediment-kafka/sediment/store/storetest"
)

func s3Error(status int, code, message string) testenv.Fault {
	return testenv.Answer(status, "<Error><Code>"+code+"</Code><Message>"+message+"</Message></Error>")
}

func hasQuotedIfMatch(r testenv.Request) bool { return strings.Contains(r.Header.Get("If-Match"), `"`) }

// hasAmazonChecksum finds every form that the SDK has: a header, a trailer,
// a request for one in the answer, and a part's in a completion.
func hasAmazonChecksum(r testenv.Request) bool {
	for name := range r.Header {
		if strings.Contains(name, "Checksum") || name == "X-Amz-Trailer" || name == "Content-Encoding" {
			return true
		}
	}
	return isCompletion(r) && bytes.Contains(r.Body, []byte("Checksum"))
}

func hasAnyChecksum(r testenv.Request) bool {
	return hasAmazonChecksum(r) || r.Header.Get("Content-Md5") != ""
}

func TestConformanceOfServicesThatRefuseHeaders(t *testing.T) {
	t.Parallel()
	for checksum, refused := range map[string]func(testenv.Request) bool{"md5": hasAmazonChecksum, "none": hasAnyChecksum} {
		t.Run(checksum, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, func(t *testing.T) store.Store {
				r := newFixture(t, "s3")
				r.Inject(testenv.Rule{Match: refused, Fault: testenv.Answer(http.StatusBadRequest, "")})
				r.Inject(testenv.Rule{Match: hasQuotedIfMatch, Fault: s3Error(http.StatusPreconditionFailed, "PreconditionFailed", "")})
				r.with("if_match=unquoted&checksum=" + checksum)
				return r.store
			})
		})
	}
}

// Over TLS, the SDK would by itself add a trailer, and leave the body out of the signature.
func TestEveryChecksumCatchesBytesThatChangeInTransit(t *testing.T) {
	t.Parallel()
	for checksum, refused := range map[string]func(testenv.Request) bool{"md5": hasAmazonChecksum, "none": hasAnyChecksum} {
		t.Run(checksum, func(t *testing.T) {
			onEachS3(t, func(r *fixture) {
				ca := r.TempDir() + "/ca.pem"
				r.replace(ca, r.secured()())
				r.with("ca_file=" + ca + "&checksum=" + checksum)
				r.Inject(testenv.Rule{Match: refused, Fault: testenv.Answer(http.StatusBadRequest, "")})
				for _, size := range []int{small, large} {
					hits := r.Inject(testenv.Rule{Times: 1, Match: carriesData, Fault: testenv.Corrupt})
					data := random(size)
					require.NoError(r, r.put("key", data))
					require.Equal(r, 1, hits())
					r.requireStored("key", data)
				}
				require.NoError(r, r.store.Delete(r.Context(), "key", "missing"))
				r.requireEmpty()
			})
		})
	}
}

func TestARefusedChecksumNamesTheParameter(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		for _, refusal := range []testenv.Fault{
			testenv.Answer(http.StatusBadRequest, ""),
			s3Error(http.StatusBadRequest, "InvalidArgument", "Unsupported header 'x-amz-checksum-crc32c'"),
			s3Error(http.StatusNotImplemented, "NotImplemented", ""),
		} {
			r.Heal()
			r.Inject(testenv.Rule{Match: hasAmazonChecksum, Fault: refusal})
			require.ErrorContains(r, store.Probe(r.Context(), r.store, "probe/"), "checksum=md5")
			require.ErrorContains(r, r.put("key", nil), "checksum=md5")
			require.ErrorContains(r, r.put("key", make([]byte, large)), "checksum=md5")
		}
		for _, step := range []func(testenv.Request) bool{carriesLastPart, isCompletion} {
			r.Heal()
			r.Inject(testenv.Rule{Match: step, Fault: testenv.Answer(http.StatusBadRequest, "")})
			require.ErrorContains(r, r.put("key", make([]byte, large)), "checksum=md5")
		}
		r.with("checksum=md5")
		r.Inject(testenv.Rule{Match: hasAnyChecksum, Fault: testenv.Answer(http.StatusBadRequest, "")})
		require.ErrorContains(r, r.put("key", nil), "checksum=none")
		require.ErrorContains(r, r.store.Delete(r.Context(), "key"), "checksum=none")
	})
}

func TestOtherRefusalsNameNoParameter(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		requireNoAdvice := func(refusal testenv.Fault) {
			r.Inject(testenv.Rule{Times: 1, Fault: refusal})
			err := r.put("key", nil)
			require.Error(r, err)
			require.NotContains(r, err.Error(), "store's URL")
		}
		requireNoAdvice(s3Error(http.StatusBadRequest, "InvalidStorageClass", ""))
		requireNoAdvice(s3Error(http.StatusNotImplemented, "NotImplemented", "KMS is not configured"))
		requireNoAdvice(s3Error(http.StatusForbidden, "AccessDenied", ""))
		require.NoError(r, r.put("key", nil))
		requireNoAdvice(testenv.Answer(http.StatusBadRequest, ""))
	})
}

func TestAMisreadIfMatchIsNoLostRace(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		version, err := r.store.PutIf(r.Context(), "key", []byte("first"), store.Absent)
		require.NoError(r, err)
		for _, status := range []int{http.StatusPreconditionFailed, http.StatusBadRequest} {
			r.Heal()
			r.Inject(testenv.Rule{Match: hasQuotedIfMatch, Fault: testenv.Answer(status, "")})
			require.ErrorContains(r, store.Probe(r.Context(), r.store, "probe/"), "set if_match=unquoted")
			_, err = r.store.PutIf(r.Context(), "key", []byte("second"), version)
			require.ErrorContains(r, err, "set if_match=unquoted")
			require.NotContains(r, err.Error(), "checksum=")
			require.NotErrorIs(r, err, store.ErrConflict)
		}

		r.with("if_match=unquoted")
		r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusPreconditionFailed, ""), Match: func(r testenv.Request) bool {
			return r.Header.Get("If-Match") != ""
		}})
		require.ErrorContains(r, store.Probe(r.Context(), r.store, "probe/"), "remove if_match=unquoted")
	})
}

func TestALostRaceCostsOneRequestOnceIfMatchHasWorked(t *testing.T) {
	onEachS3(t, func(r *fixture) {
		require.NoError(r, store.Probe(r.Context(), r.store, "probe/"))
		r.seed("key", nil)
		before := len(r.Requests())
		_, err := r.store.PutIf(r.Context(), "key", nil, `"stale"`)
		require.ErrorIs(r, err, store.ErrConflict)
		require.Len(r, r.Requests(), before+1)
	})
}

func TestAWriteThatRacesWithTheRemovalOfItsFolderIsRepeated(t *testing.T) {
	onServer(t, "versitygw", func(r *fixture) {
		r.Inject(testenv.Rule{Times: 1, Fault: s3Error(http.StatusConflict, "ExistingObjectIsDirectory", "")})
		require.NoError(r, r.put("folder/key", []byte("x")))
		r.requireStored("folder/key", []byte("x"))
	})
}

func TestADirectoryBucketGetsNoRequest(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		_, endpoint := r.address()
		before := len(r.Requests())
		_, err := s3.Open(r.Context(), s3.Config{Bucket: "logs--usw2-az1--x-s3", Endpoint: endpoint, CreateBucket: true})
		require.ErrorContains(r, err, "directory buckets")
		require.Len(r, r.Requests(), before)
	})
}
