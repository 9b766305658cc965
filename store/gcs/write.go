package gcs

import (
	"context"
	"hash"
	"hash/crc32"
	"net/http"
	"strconv"

	"cloud.google.com/go/storage"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const contentType = "application/octet-stream"

func newCRC32C() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

func (s *service) Write(ctx context.Context, key string, data *parts.Part) error {
	_, err := s.put(ctx, s.bucket.Object(key), s.class.Of(key), data)
	return err
}

func (s *service) WriteIf(ctx context.Context, key string, data *parts.Part, expected store.Version) (store.Version, error) {
	condition := storage.Conditions{DoesNotExist: true}
	if expected != store.Absent {
		generation, err := strconv.ParseInt(string(expected), 10, 64)
		if err != nil || generation <= 0 {
			return store.Absent, &remote.StatusError{
				Status: http.StatusPreconditionFailed, Reason: "the expected version is no generation", Kind: store.ErrConflict,
			}
		}
		condition = storage.Conditions{GenerationMatch: generation}
	}
	return s.put(ctx, s.bucket.Object(key).If(condition), "", data)
}

func (s *service) put(ctx context.Context, object *storage.ObjectHandle, class string, data *parts.Part) (store.Version, error) {
	w := object.NewWriter(ctx)
	w.ChunkSize = 0 // One request, and no buffer of the SDK's.
	w.ContentType, w.StorageClass, w.KMSKeyName = contentType, class, s.kmsKey
	w.CRC32C, w.SendCRC32C = data.CRC32C(), true
	_, writeErr := data.WriteTo(w)
	if err := w.Close(); err != nil {
		return store.Absent, translateBucket(err)
	}
	if writeErr != nil {
		return store.Absent, translateBucket(writeErr)
	}
	return versionOf(w.Attrs().Generation), nil
}

// Delete takes one key. GCS does not charge for it, and the SDK has no batches.
func (s *service) Delete(ctx context.Context, keys []string) error {
	return s.translateObject(ctx, keys[0], s.bucket.Object(keys[0]).Delete(ctx))
}
