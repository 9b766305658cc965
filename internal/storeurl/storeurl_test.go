package storeurl

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
)

func TestValidURLs(t *testing.T) {
	for rawURL, want := range map[string]location{
		"archive":              {scheme: "file", path: "archive"},
		"./a:b?c":              {scheme: "file", path: "./a:b?c"},
		"file:///a%20b/me@c":   {scheme: "file", path: "/a b/me@c"},
		"S3://bucket":          {scheme: "s3", bucket: "bucket"},
		"gs://my_b.ucket/a/b/": {scheme: "gs", bucket: "my_b.ucket", path: "a/b"},
		"s3://b/p?endpoint=http://127.0.0.1:9000&region=eu-west-1": {
			scheme: "s3", bucket: "b", path: "p", endpoint: "http://127.0.0.1:9000", region: "eu-west-1",
		},
		"s3://b?storage_class=standard-ia&kms_key=arn:aws:kms:r:1:key/k&ca_file=/ca.pem&credentials_file=/keys": {
			scheme: "s3", bucket: "b", class: "STANDARD_IA", encryption: "arn:aws:kms:r:1:key/k", caFile: "/ca.pem", credentialsFile: "/keys",
		},
		"s3://b?profile=dr&if_match=Unquoted&checksum=MD5": {
			scheme: "s3", bucket: "b", profile: "dr", ifMatch: "unquoted", checksum: "md5",
		},
		"s3://x-s3?endpoint=https://s3express.example":   {scheme: "s3", bucket: "x-s3", endpoint: "https://s3express.example"},
		"azblob://c?account=backup2":                     {scheme: "azblob", bucket: "c", account: "backup2"},
		"gs://b?project=example.com:p-1":                 {scheme: "gs", bucket: "b", project: "example.com:p-1"},
		"gs://b?storage_class=archive":                   {scheme: "gs", bucket: "b", class: "ARCHIVE"},
		"azblob://c?access_tier=COLD&encryption_scope=s": {scheme: "azblob", bucket: "c", class: "Cold", encryption: "s"},
		"azblob://c?endpoint=http://127.0.0.1:1/account": {scheme: "azblob", bucket: "c", endpoint: "http://127.0.0.1:1/account"},
	} {
		got, err := parse(rawURL)
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.Equal(t, rawURL, Redact(rawURL))
	}
}

func TestInvalidURLsSayWhyAndShowNoSecret(t *testing.T) {
	for rawURL, want := range map[string]string{
		"":                                  "empty",
		"gcs://bucket":                      "must start with",
		"https://host/c?sig=SECRET":         "must start with",
		"s3:/bucket":                        "s3://bucket/prefix",
		"s3//bucket":                        "must start with",
		"s3://":                             "s3://bucket/prefix",
		"s3://host:9000/bucket":             "?endpoint=",
		"s3://b/a/../c":                     "component",
		"s3://b/a#c":                        "%23",
		"s3://b?endpiont=SECRET":            `unknown parameter "endpiont"`,
		"gs://b?region=x":                   `unknown parameter "region"`,
		"s3://b?endpoint=":                  "exactly one value",
		"s3://b?region=a&region=b":          "exactly one value",
		"s3://b?region=a/SECRET":            "region is malformed",
		"s3://b?endpoint=host:9000":         "https://host:port",
		"s3://b?endpoint=%zzSECRET":         "malformed",
		"s3://id:SECRET@b":                  "environment",
		"s3://id:SECRET/SECRET@b":           "malformed",
		"s3://id:SECRET?SECRET@b":           "malformed",
		"s3://b?endpoint=http://i:SECRET@h": "environment",
		"file://relative/path":              "three slashes",
		"file:///path?key=SECRET":           "no parameters",

		"azblob://c?endpoint=https://h?sv=1&sig=SECRET": `unknown parameter "sig"`,
		"azblob://c?endpoint=https://h%3Fsig%3DSECRET":  "environment",
		"s3://b?storage_class=glacier":                  "until they are restored",
		"s3://b?storage_class=DEEP_ARCHIVE":             "until they are restored",
		"azblob://c?access_tier=archive":                "until they are restored",
		"gs://b?storage_class=GLACIER_IR":               "one of STANDARD, NEARLINE",
		"s3://b?kms_key=a%0ASECRET":                     "kms_key is malformed",
		"s3://b?endpoint=http://h&ca_file=/ca.pem":      "needs an https://",
		"gs://b?endpoint=http://h&credentials_file=/k":  "needs an https://",
		"AccountName=a;AccountKey=SECRET":               "environment",

		"s3://b?if_match=true":          "quoted or unquoted",
		"s3://b?checksum=off":           "crc32c, md5 or none",
		"s3://b?profile=a%0ASECRET":     "profile is malformed",
		"azblob://c?account=a.b/SECRET": "storage account's name",
		"s3://arn:aws:s3:::logs":        "not an ARN",

		"s3://logs--usw2-az1--x-s3/p":                                         "directory buckets",
		"s3://point--usw2-az1--xa-s3":                                         "directory buckets",
		"s3://arn:aws:s3express:us-west-2:111122223333:bucket/logs":           "directory buckets",
		"arn:aws-cn:s3express:cn-north-1:111122223333:accesspoint/p":          "directory buckets",
		"s3://b?endpoint=https://s3express-usw2-az1.us-west-2.amazonaws.com":  "directory buckets",
		"s3://b?endpoint=https://b.s3express-control.us-west-2.amazonaws.com": "directory buckets",
	} {
		_, err := parse(rawURL)
		require.ErrorIs(t, err, ErrURL, rawURL)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestOptionsReachTheStore(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	_, err := Open(t.Context(), dir, Options{})
	require.ErrorIs(t, err, store.ErrNoBucket)
	_, err = Open(t.Context(), dir, Options{Write: true, MaxMemory: 1 << 20})
	require.ErrorContains(t, err, "too small")
	_, err = Open(t.Context(), dir, Options{Write: true})
	require.NoError(t, err)
	require.DirExists(t, dir)
}
