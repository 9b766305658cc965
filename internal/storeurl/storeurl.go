// Package storeurl opens a store from its URL.
package storeurl

import (
	"context"
	"errors"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/azure"
	"github.com/sediment-kafka/sediment/store/file"
	"github.com/sediment-kafka/sediment/store/gcs"
	"github.com/sediment-kafka/sediment/store/s3"
)

// ErrURL means that the URL is wrong as written, whatever the store would say.
var ErrURL = errors.New("invalid store URL")

// Options are the settings that a URL does not carry.
type Options struct {
	// CreateBucket creates a missing bucket, container or directory.
	CreateBucket bool
	// Write says that the caller will write, which creates a missing directory.
	Write bool
	// MaxMemory is for all uploads; their parts get half. Zero means 96 MiB.
	MaxMemory int64
}

// Open returns the store at rawURL, after checking that it can be read.
func Open(ctx context.Context, rawURL string, o Options) (store.Store, error) {
	at, err := parse(rawURL)
	if err != nil {
		return nil, err
	}
	switch at.scheme {
	case schemeS3:
		return s3.Open(ctx, s3.Config{
			Bucket: at.bucket, Prefix: at.path, Endpoint: at.endpoint, Region: at.region, Profile: at.profile,
			Checksum: at.checksum, UnquotedIfMatch: at.ifMatch == unquoted,
			CAFile: at.caFile, CredentialsFile: at.credentialsFile,
			StorageClass: at.class, ClassSuffix: dataSuffix, KMSKey: at.encryption,
			CreateBucket: o.CreateBucket, MaxMemory: o.MaxMemory,
		})
	case schemeAzure:
		return azure.Open(ctx, azure.Config{
			Container: at.bucket, Prefix: at.path, Account: at.account, Endpoint: at.endpoint,
			CAFile: at.caFile, CredentialsFile: at.credentialsFile,
			AccessTier: at.class, TierSuffix: dataSuffix, EncryptionScope: at.encryption,
			CreateBucket: o.CreateBucket, MaxMemory: o.MaxMemory,
		})
	case schemeGCS:
		return gcs.Open(ctx, gcs.Config{
			Bucket: at.bucket, Prefix: at.path, Endpoint: at.endpoint, Project: at.project,
			CAFile: at.caFile, CredentialsFile: at.credentialsFile,
			StorageClass: at.class, ClassSuffix: dataSuffix, KMSKey: at.encryption,
			CreateBucket: o.CreateBucket, MaxMemory: o.MaxMemory,
		})
	case schemeHDFS:
		return openHDFS(ctx, *at.hdfs, o)
	default:
		return file.Open(file.Config{Path: at.path, Create: o.Write || o.CreateBucket, MaxMemory: o.MaxMemory})
	}
}

// DirectoryPath returns the local directory that the URL names, or "" if it names none.
func DirectoryPath(rawURL string) string {
	if at, err := parse(rawURL); err == nil && at.scheme == schemeFile {
		return at.path
	}
	return ""
}

// IsDirectory reports whether the URL names a local directory, which a writer
// creates without being told to.
func IsDirectory(rawURL string) bool { return DirectoryPath(rawURL) != "" }
