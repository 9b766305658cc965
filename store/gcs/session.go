package gcs

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"net/url"

	"cloud.google.com/go/storage"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const statusCancelled = 499

var errNoSession = errors.New("the answer names no upload session")

// session is a resumable upload, whose parts go in order. The SDK's writer
// would copy each into a buffer of its own, outside the memory bound, and
// cannot cancel a session.
type session struct {
	*service
	key  string
	url  string
	sent int64
	crc  hash.Hash
}

// uploadResult is what GCS says of a finished upload.
type uploadResult struct {
	CRC32C     string `json:"crc32c"`
	Size       int64  `json:"size,string"`
	Generation int64  `json:"generation,string"`
}

func (s *service) WriteParts(ctx context.Context, key string, first *parts.Part, rest *parts.Stream) error {
	u := &session{service: s, key: key, crc: newCRC32C()}
	if err := s.retries.Do(ctx, func() error { return u.begin(ctx) }); err != nil {
		return err
	}
	err := u.sendAll(ctx, first, rest)
	if err != nil {
		s.retries.CleanUp(ctx, u.cancel)
	}
	return err
}

func (u *session) begin(ctx context.Context) error {
	query := url.Values{"uploadType": {"resumable"}, "name": {u.key}}
	if u.kmsKey != "" {
		query.Set("kmsKeyName", u.kmsKey)
	}
	metadata, err := json.Marshal(struct {
		Class string `json:"storageClass,omitempty"`
	}{u.class.Of(u.key)})
	if err != nil {
		return err
	}
	address := fmt.Sprintf("%s/upload/storage/v1/b/%s/o?%s", u.endpoint, url.PathEscape(u.bucket.BucketName()), query.Encode())
	header := http.Header{"Content-Type": {"application/json"}, "X-Upload-Content-Type": {contentType}}
	reply, err := u.request(ctx, http.MethodPost, address, header, parts.Of(metadata))
	if err != nil {
		return translateBucket(err)
	}
	u.url = reply.header.Get("Location")
	if u.url == "" {
		return errNoSession
	}
	return nil
}

func (u *session) sendAll(ctx context.Context, part *parts.Part, rest *parts.Stream) error {
	for !rest.Done() {
		err := u.send(ctx, part)
		part.Release()
		if err != nil {
			return err
		}
		part, err = rest.Next(ctx)
		if err != nil {
			return err
		}
	}
	defer part.Release()
	return u.finish(ctx, part)
}

// send repeats the whole part after a failure: GCS skips what it already has.
func (u *session) send(ctx context.Context, part *parts.Part) error {
	part.Sum(u.crc)
	first, last := u.sent, u.sent+part.Len()-1
	u.sent += part.Len()
	header := http.Header{"Content-Range": {fmt.Sprintf("bytes %d-%d/*", first, last)}}
	return u.retries.Do(ctx, func() error {
		reply, err := u.put(ctx, header, part)
		if err != nil {
			return err
		}
		if kept := reply.header.Get("Range"); kept != fmt.Sprintf("bytes=0-%d", last) {
			return fmt.Errorf("sent %d bytes, and the store kept %q", u.sent, kept)
		}
		return nil
	})
}

func (u *session) finish(ctx context.Context, part *parts.Part) error {
	want := uploadResult{CRC32C: base64.StdEncoding.EncodeToString(part.Sum(u.crc)), Size: u.sent + part.Len()}
	span := "*"
	if part.Len() > 0 {
		span = fmt.Sprintf("%d-%d", u.sent, want.Size-1)
	}
	header := http.Header{"Content-Range": {fmt.Sprintf("bytes %s/%d", span, want.Size)}, "X-Goog-Hash": {"crc32c=" + want.CRC32C}}
	got, err := remote.Retry(ctx, u.retries, func() (got uploadResult, err error) {
		reply, err := u.put(ctx, header, part)
		switch {
		case err != nil:
			return got, err
		case reply.status == http.StatusPermanentRedirect:
			return got, errors.New("the store kept only some of the last part")
		}
		return got, json.Unmarshal(reply.body, &got)
	})
	if err != nil {
		return err
	}
	return u.verify(ctx, want, got)
}

// put sends a part. A session that has expired answers 404 or 410, and one that was cancelled 499.
func (u *session) put(ctx context.Context, header http.Header, part *parts.Part) (reply, error) {
	reply, err := u.request(ctx, http.MethodPut, u.url, header, part)
	if failure, ok := errors.AsType[*remote.StatusError](err); ok {
		switch failure.Status {
		case http.StatusNotFound, http.StatusGone, statusCancelled:
			failure.Kind = store.ErrAborted
		}
	}
	return reply, err
}

// verify catches a service that does not check the hash itself.
func (u *session) verify(ctx context.Context, want, got uploadResult) error {
	if got.CRC32C == want.CRC32C && got.Size == want.Size {
		return nil
	}
	u.retries.CleanUp(ctx, func(ctx context.Context) error {
		return translate(u.bucket.Object(u.key).If(storage.Conditions{GenerationMatch: got.Generation}).Delete(ctx))
	})
	return fmt.Errorf("sent %d bytes with CRC32C %q, and the store kept %d with %q", want.Size, want.CRC32C, got.Size, got.CRC32C)
}

// cancel succeeds with status 499, which is not retried.
func (u *session) cancel(ctx context.Context) error {
	_, err := u.request(ctx, http.MethodDelete, u.url, http.Header{}, parts.Of(nil))
	return err
}
