package azure

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/minio/crc64nvme"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// checksum is computed here because the SDK copies the body to do it. Azure's polynomial
// is that of NVMe, for which the standard library has no vector code.
func checksum(data *parts.Part) blob.TransferValidationType {
	return blob.TransferValidationTypeCRC64(binary.BigEndian.Uint64(data.Sum(crc64nvme.New())))
}

func (s *service) Write(ctx context.Context, key string, data *parts.Part) error {
	_, err := s.put(ctx, key, data, &blockblob.UploadOptions{Tier: s.tierOf(key)})
	return err
}

func (s *service) WriteIf(ctx context.Context, key string, data *parts.Part, expected store.Version) (store.Version, error) {
	return s.put(ctx, key, data, &blockblob.UploadOptions{AccessConditions: ifVersion(expected)})
}

func (s *service) put(ctx context.Context, key string, data *parts.Part, options *blockblob.UploadOptions) (store.Version, error) {
	options.TransactionalValidation, options.CPKScopeInfo = checksum(data), s.scope
	answer, err := s.client.Get().NewBlockBlobClient(key).Upload(ctx, streaming.NopCloser(data.Open()), options)
	return versionOf(answer.ETag), translate(err)
}

func (s *service) tierOf(key string) *blob.AccessTier {
	return remote.Optional(blob.AccessTier(s.tier.Of(key)))
}

func ifVersion(version store.Version) *blob.AccessConditions {
	condition := &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(version))}
	if version == store.Absent {
		condition = &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	}
	return &blob.AccessConditions{ModifiedAccessConditions: condition}
}

func versionOf(etag *azcore.ETag) store.Version { return store.Version(value(etag)) }

func (s *service) WriteParts(ctx context.Context, key string, first *parts.Part, rest *parts.Stream) error {
	ids, err := s.stageAll(ctx, key, first, rest)
	if err == nil {
		err = s.retries.Do(ctx, func() error {
			_, err := s.client.Get().NewBlockBlobClient(key).CommitBlockList(ctx, ids,
				&blockblob.CommitBlockListOptions{Tier: s.tierOf(key), CPKScopeInfo: s.scope})
			return translate(err)
		})
	}
	if err != nil {
		s.retries.CleanUp(ctx, func(ctx context.Context) error { return s.Abort(ctx, store.Upload{Key: key}) })
	}
	return err
}

func (s *service) stageAll(ctx context.Context, key string, part *parts.Part, rest *parts.Stream) ([]string, error) {
	// Blocks belong to the key, so their ids must tell uploads apart.
	upload := rand.Text()
	var ids []string
	group, ctx := errgroup.WithContext(ctx)
	stage := func(part *parts.Part) {
		if part.Len() == 0 {
			part.Release()
			return
		}
		id := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%06d", upload, len(ids)))
		ids = append(ids, id)
		group.Go(func() error { return s.stageBlock(ctx, key, id, part) })
	}
	for stage(part); !rest.Done(); stage(part) {
		var err error
		part, err = rest.Next(ctx)
		if err != nil {
			group.Go(func() error { return err }) // Stops the blocks in flight.
			break
		}
	}
	return ids, group.Wait()
}

func (s *service) stageBlock(ctx context.Context, key, id string, part *parts.Part) error {
	defer part.Release()
	options := &blockblob.StageBlockOptions{TransactionalValidation: checksum(part), CPKScopeInfo: s.scope}
	return s.retries.Do(ctx, func() error {
		_, err := s.client.Get().NewBlockBlobClient(key).StageBlock(ctx, id, streaming.NopCloser(part.Open()), options)
		return translate(err)
	})
}

// Delete takes one key. Azure does not charge for it, and unlike a batch it
// works with every kind of account and credential.
func (s *service) Delete(ctx context.Context, keys []string) error {
	_, err := s.client.Get().NewBlobClient(keys[0]).Delete(ctx, nil)
	return translate(err)
}
