package storeurl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/amazon"
	"github.com/sediment-kafka/sediment/store/s3"
	"github.com/sediment-kafka/sediment/store/webhdfs"
)

const (
	schemeS3    = "s3"
	schemeAzure = "azblob"
	schemeGCS   = "gs"
	schemeFile  = "file"
)

var (
	// A mistyped URL such as s3:/bucket must not become a local directory.
	startsLikeURL = regexp.MustCompile(`^(?i:[a-z][a-z0-9+.-]*:|(s3|gs|azblob|s?webhdfs|hdfs)//)`)
	// Nor must an Azure connection string, which would also be logged.
	connectionString = regexp.MustCompile(`(AccountKey|SharedAccessSignature)=`)
	plainName        = regexp.MustCompile(`^[\w.-]+$`)
	resourceName     = regexp.MustCompile(`^[\w.:/-]+$`)
	profileName      = regexp.MustCompile(`^[\w.@+:/ -]+$`)
	accountName      = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	// An ARN has too many colons to parse as a URL.
	bucketARN = regexp.MustCompile(`^(?i:s3://)?(arn:aws[a-z-]*:s3[a-z-]*:)`)

	errARN    = errors.New("write s3://bucket/prefix with the bucket's name or an access point's alias, not an ARN")
	errScheme = errors.New("it must start with s3://, azblob://, gs://, webhdfs://, swebhdfs:// or file://, " +
		"or be a path (write ./a:b for one with a colon)")
	errCredentials = errors.New("credentials belong in the environment or a credentials_file, not in the URL")
)

type location struct {
	scheme, bucket, path      string
	endpoint, region          string
	caFile, credentialsFile   string
	class, encryption         string
	profile, account, project string
	ifMatch                   string
	checksum                  s3.Checksum

	hdfs *webhdfs.Config
}

func parse(rawURL string) (location, error) {
	if rawURL == "" {
		return location{}, fmt.Errorf("%w: it is empty", ErrURL)
	}
	if isPath(rawURL) {
		return location{scheme: schemeFile, path: rawURL}, nil
	}
	at, err := parseURL(rawURL)
	if err != nil {
		return location{}, fmt.Errorf("%w %q: %w", ErrURL, Redact(rawURL), err)
	}
	return at, nil
}

func isPath(s string) bool {
	return !startsLikeURL.MatchString(s) && !strings.Contains(s, "://") && !connectionString.MatchString(s)
}

func parseURL(rawURL string) (location, error) {
	if hdfsURL.MatchString(rawURL) {
		return parseHDFS(rawURL)
	}
	if arn := bucketARN.FindStringSubmatch(rawURL); arn != nil {
		return location{}, cmp.Or(amazon.CheckBucket(arn[1], ""), errARN)
	}
	u, err := url.Parse(rawURL)
	switch {
	case connectionString.MatchString(rawURL):
		return location{}, errCredentials
	case err != nil: // Its text quotes the URL, secrets included.
		return location{}, errors.New("it is malformed")
	case u.User != nil:
		return location{}, errCredentials
	case strings.Contains(rawURL, "#"):
		return location{}, errors.New("write # as %23")
	}
	switch u.Scheme {
	case schemeFile:
		return parseFile(u)
	case schemeS3, schemeAzure, schemeGCS:
		return parseBucket(u, optionsByScheme[u.Scheme])
	}
	return location{}, errScheme
}

func parseFile(u *url.URL) (location, error) {
	if u.Host != "" || u.Path == "" {
		return location{}, errors.New("a directory is written file:///absolute/path, with three slashes")
	}
	_, err := parseQuery(u.RawQuery, nil)
	return location{scheme: schemeFile, path: u.Path}, err
}

func parseBucket(u *url.URL, d schemeOptions) (location, error) {
	at := location{scheme: u.Scheme, bucket: u.Host, path: strings.Trim(u.Path, "/")}
	if !plainName.MatchString(at.bucket) {
		return at, fmt.Errorf("write %s://bucket/prefix, and a server as ?endpoint=https://host:port", u.Scheme)
	}
	if at.path != "" && (at.path == "." || !fs.ValidPath(at.path)) {
		return at, errors.New(`the prefix has an empty, "." or ".." component`)
	}
	query, err := parseQuery(u.RawQuery, d.keys())
	if err != nil {
		return at, err
	}
	err = d.read(query, &at)
	if err == nil && at.scheme == schemeS3 {
		err = amazon.CheckBucket(at.bucket, at.endpoint)
	}
	return at, err
}

func parseQuery(rawQuery string, known []string) (url.Values, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, errors.New("its query is malformed")
	}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		switch {
		case len(known) == 0:
			return nil, errors.New("a directory takes no parameters")
		case !slices.Contains(known, key):
			return nil, fmt.Errorf("unknown parameter %q; the known ones are: %s", key, strings.Join(known, ", "))
		case len(query[key]) > 1 || query.Get(key) == "":
			// An unset shell variable must not send the data to the public cloud.
			return nil, fmt.Errorf("%s needs exactly one value", key)
		}
	}
	return query, nil
}

func checkEndpoint(endpoint string) error {
	if endpoint == "" {
		return nil
	}
	u, err := url.Parse(endpoint)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("the endpoint must be like https://host:port or http://host:port")
	case strings.ContainsAny(endpoint, "@?#"):
		return errCredentials
	}
	return nil
}
