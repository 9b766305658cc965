package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// probeSize takes two parts, which a proxy or a key's policy can refuse where one passes.
	probeSize      = 8<<20 + 1
	cleanupTimeout = 10 * time.Second
	// probeTries allows for an agent's sweep, which clears the probes.
	probeTries = 2
)

// permission has the name by which each service knows it.
type permission struct{ s3, azure, gcs string }

var (
	listing = permission{"s3:ListBucket", "Storage Blob Data Contributor, or l in the SAS", "storage.objects.list"}
	reading = permission{
		"s3:GetObject (and kms:Decrypt, with a KMS key)",
		"Storage Blob Data Contributor, or r in the SAS", "storage.objects.get",
	}
	writing = permission{
		"s3:PutObject (and kms:GenerateDataKey and kms:Decrypt, with a KMS key)",
		"Storage Blob Data Contributor, or c and w in the SAS", "storage.objects.create and storage.objects.delete",
	}
	deleting       = permission{"s3:DeleteObject", "Storage Blob Data Contributor, or d in the SAS", "storage.objects.delete"}
	listingUploads = permission{"s3:ListBucketMultipartUploads", listing.azure, listing.gcs}
	aborting       = permission{"s3:AbortMultipartUpload", "Storage Blob Data Contributor, or w and d in the SAS", deleting.gcs}
	readingRules   = permission{"s3:GetBucketVersioning and s3:GetLifecycleConfiguration", listing.azure, "storage.buckets.get"}
)

func (c *checker) permissionName(r permission) string {
	switch scheme, _, _ := strings.Cut(strings.ToLower(c.StoreName), "://"); scheme {
	case "s3":
		return r.s3
	case "azblob":
		return r.azure
	case "gs":
		return r.gcs
	case "webhdfs", "swebhdfs":
		return "the user that the URL signs in read, write and execute permission on its directory, with hdfs dfs -chown -R"
	}
	return thisUser() + " read, write and search permission on " + c.StoreDir
}

// probeFailure is an operation that failed.
type probeFailure struct {
	permission permission
	err        error
}

func (c *checker) checkPermissions(ctx context.Context) Finding {
	if c.store == nil {
		return skipped("the store")
	}
	failures := append(c.probeObject(ctx), c.probeUploads(ctx)...)
	if len(failures) == 0 {
		return ok("write, read, delete, and clear unfinished uploads")
	}
	var details, permissions []string
	for _, r := range failures {
		details = append(details, r.err.Error())
		if errors.Is(r.err, store.ErrDenied) || c.StoreDir != "" {
			permissions = append(permissions, c.permissionName(r.permission))
		}
	}
	if len(permissions) == 0 {
		found := storeFailed(failures[0].err,
			"check the store's health, quota and policies, the parameters of its URL, and any proxy's limit on a request's size")
		details[0] = found.Detail
		return failed(strings.Join(details, "; "), found.Fix)
	}
	return failed(strings.Join(details, "; "), "grant "+formatNames(permissions))
}

func (c *checker) probeObject(ctx context.Context) (failures []probeFailure) {
	// The suffix gets it the storage class of real data.
	key := layout.ProbePrefix + rand.Text() + layout.LogSuffix
	data := bytes.Repeat([]byte{'p'}, probeSize)
	var err error
	for range probeTries {
		if err = c.store.Put(ctx, key, bytes.NewReader(data), probeSize); err != nil {
			return []probeFailure{{writing, err}}
		}
		err = readBack(ctx, c.store, key, data)
		if !errors.Is(err, store.ErrNotFound) {
			break
		}
	}
	c.writable = err == nil
	if !c.writable {
		failures = append(failures, probeFailure{reading, err})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := c.store.Delete(ctx, key); err != nil {
		return append(failures, probeFailure{deleting, err})
	}
	c.deleted = key
	// S3 says that a key is missing only to those who may list it, and the agent relies on being told.
	switch _, _, err := c.store.Get(ctx, key); {
	case err == nil:
		failures = append(failures, probeFailure{deleting, fmt.Errorf("%s can still be read after it was deleted", key)})
	case c.writable && !errors.Is(err, store.ErrNotFound):
		failures = append(failures, probeFailure{listing, err})
	}
	return failures
}

func readBack(ctx context.Context, s store.Store, key string, data []byte) error {
	const length = 100
	body, err := s.GetRange(ctx, key, probeSize-length, length)
	if err != nil {
		return err
	}
	defer body.Close()
	got, err := io.ReadAll(body)
	if err == nil && !bytes.Equal(got, data[probeSize-length:]) {
		return fmt.Errorf("%s came back changed", key)
	}
	return err
}

func (c *checker) probeUploads(ctx context.Context) (failures []probeFailure) {
	for _, err := range c.store.Unfinished(ctx, layout.ProbePrefix) {
		if err != nil {
			failures = append(failures, probeFailure{listingUploads, err})
		}
	}
	// There is no such upload, and stores differ in how they say so.
	never := store.Upload{Key: layout.ProbePrefix + rand.Text(), ID: rand.Text()}
	if err := c.store.Abort(ctx, never); errors.Is(err, store.ErrDenied) {
		failures = append(failures, probeFailure{aborting, err})
	}
	return failures
}
