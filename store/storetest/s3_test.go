package storetest_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

func isCompletion(r testenv.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func TestAnErrorInsideA200FailsACompletion(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		for _, body := range []string{"  <Error><Code>InternalError</Code></Error>", "", "<CompleteMultipartUploadResult/>"} {
			r.Heal()
			r.Inject(testenv.Rule{Match: isCompletion, Fault: testenv.Answer(http.StatusOK, body)})
			require.ErrorContains(r, r.put("key", make([]byte, large)), "gave up", body)
			r.requireEmpty()
		}
	})
}

func TestAnErrorInsideA200FailsADelete(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		failure := func(code string) testenv.Fault {
			return testenv.Answer(http.StatusOK, "<DeleteResult><Error><Key>archive/b</Key><Code>"+code+"</Code></Error></DeleteResult>")
		}
		r.Inject(testenv.Rule{Times: 1, Fault: failure("AccessDenied")})
		err := r.store.Delete(r.Context(), "a", "b")
		require.ErrorIs(r, err, store.ErrDenied)
		require.ErrorContains(r, err, "archive/b")

		r.seed("b", nil)
		r.Inject(testenv.Rule{Times: 1, Fault: failure("InternalError")})
		require.NoError(r, r.store.Delete(r.Context(), "a", "b"))
		r.requireEmpty()
	})
}

func TestS3GetsChecksumsInHeadersAndNoSignedPayload(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		require.NoError(r, r.put("small", random(small)))
		require.NoError(r, r.put("large", random(large)))
		var puts int
		for _, request := range r.Requests() {
			if request.Method == http.MethodPut {
				puts++
				require.NotEmpty(r, request.Header.Get("X-Amz-Checksum-Crc32c"))
				require.Equal(r, "UNSIGNED-PAYLOAD", request.Header.Get("X-Amz-Content-Sha256"))
				require.Empty(r, request.Header.Get("X-Amz-Trailer")+request.Header.Get("Content-Encoding"))
			}
		}
		require.Equal(r, 3, puts)
	})
}

func TestABatchDeleteIsSmallEnoughAndHasOnlyContentMD5(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusBadRequest, ""), Match: func(r testenv.Request) bool {
			return r.Header.Get("Content-Md5") == "" || r.Header.Get("X-Amz-Checksum-Crc32") != "" ||
				strings.Count(string(r.Body), "<Key>") > 1000
		}})
		keys := make([]string, 1001)
		for i := range keys {
			keys[i] = fmt.Sprint(i)
		}
		require.NoError(r, r.store.Delete(r.Context(), keys...))
	})
}

func TestAServerThatIgnoresCRC32CGetsMD5(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		r.Inject(testenv.Rule{Times: 1, Fault: func(e *testenv.Exchange) {
			answer := e.Forward()
			answer.Header.Del("X-Amz-Checksum-Crc32c")
			e.Reply(answer)
		}})
		require.NoError(r, r.put("first", nil))
		r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusBadRequest, ""), Match: func(r testenv.Request) bool {
			return r.Method == http.MethodPut && r.Header.Get("Content-Md5") == ""
		}})
		for _, size := range []int{small, large} {
			r.Inject(testenv.Rule{Times: 1, Match: carriesData, Fault: testenv.Corrupt})
			data := random(size)
			require.NoError(r, r.put("key", data))
			r.requireStored("key", data)
		}
	})
}

func TestAVersionOfAMissingKeyIsAConflictOnS3(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusNotFound, "<Error><Code>NoSuchKey</Code></Error>")})
		_, err := r.store.PutIf(r.Context(), "key", nil, `"1"`)
		require.ErrorIs(r, err, store.ErrConflict)
	})
}

func TestUnfinishedUploadsArePagedByBothMarkers(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		r.Inject(testenv.Rule{Times: 1, Fault: func(e *testenv.Exchange) {
			answer := e.Forward()
			answer.Header.Set("Server", "AmazonS3")
			e.Reply(answer)
		}})
		r.reopen(time.Minute, storeurl.Options{})
		page := func(id, rest string) testenv.Fault {
			return testenv.Answer(http.StatusOK, "<ListMultipartUploadsResult><Upload><Key>archive/key</Key><UploadId>"+id+
				"</UploadId></Upload>"+rest+"</ListMultipartUploadsResult>")
		}
		r.Inject(testenv.Rule{Times: 1, Fault: page("1",
			"<IsTruncated>true</IsTruncated><NextKeyMarker>archive/key</NextKeyMarker><NextUploadIdMarker>1</NextUploadIdMarker>")})
		r.Inject(testenv.Rule{Fault: page("2", ""), Match: func(r testenv.Request) bool {
			query := r.URL.Query()
			return query.Get("prefix") == "archive/" && query.Get("key-marker") == "archive/key" && query.Get("upload-id-marker") == "1"
		}})
		var ids []string
		for upload, err := range r.store.Unfinished(r.Context(), "") {
			require.NoError(r, err)
			ids = append(ids, upload.ID)
		}
		require.Equal(r, []string{"1", "2"}, ids)
	})
}
