package storeurl

import (
	"net/url"
	"slices"
	"strings"
)

const redacted = "REDACTED"

// plainKeys are the parameters whose values are plain names.
var plainKeys = []string{
	keyRegion, keyProfile, keyAccount, keyIfMatch, keyChecksum, keyStorageClass, keyAccessTier, keyEncryptionScope,
}

// Redact returns rawURL without anything that could be a secret, for logs and
// errors. It works on the text, so that a URL too broken to parse is safe too.
func Redact(rawURL string) string {
	switch {
	case isPath(rawURL):
		return rawURL
	case connectionString.MatchString(rawURL):
		return redacted
	}
	base, query, hasQuery := strings.Cut(rawURL, "?")
	if !hasQuery {
		return redactUserinfo(base)
	}
	if first, _, _ := strings.Cut(query, "="); strings.Contains(first, "@") {
		return Redact(redactUserinfo(rawURL)) // That question mark was in a password.
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		pairs[i] = redactPair(pair)
	}
	return redactUserinfo(base) + "?" + strings.Join(pairs, "&")
}

func redactPair(pair string) string {
	key, value, ok := strings.Cut(pair, "=")
	switch {
	case !ok:
		return redacted
	case slices.Contains(plainKeys, key) && plainName.MatchString(value),
		slices.Contains([]string{keyCAFile, keyCredentialsFile, keyKMSKey, keyProject}, key) && resourceName.MatchString(value):
		return pair
	case isPlainHDFSPair(key, value):
		return pair
	case key != keyEndpoint:
		return key + "=" + redacted
	}
	endpoint, err := url.QueryUnescape(value)
	if err != nil {
		return key + "=" + redacted
	}
	endpoint = redactUserinfo(endpoint)
	if end := strings.IndexAny(endpoint, "?#;"); end >= 0 {
		endpoint = endpoint[:end+1] + redacted
	}
	return key + "=" + endpoint
}

// redactUserinfo cuts up to the last @, because a secret key may hold slashes.
func redactUserinfo(address string) string {
	at := strings.LastIndex(address, "@")
	if at < 0 || strings.HasPrefix(address, "file:///") {
		return address
	}
	scheme, _, ok := strings.Cut(address[:at], "://")
	if !ok {
		return redacted + address[at:]
	}
	return scheme + "://" + redacted + address[at:]
}
