package storeurl

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/store/s3"
)

const (
	keyEndpoint        = "endpoint"
	keyRegion          = "region"
	keyProfile         = "profile"
	keyAccount         = "account"
	keyProject         = "project"
	keyIfMatch         = "if_match"
	keyChecksum        = "checksum"
	keyCAFile          = "ca_file"
	keyCredentialsFile = "credentials_file"
	keyStorageClass    = "storage_class"
	keyAccessTier      = "access_tier"
	keyKMSKey          = "kms_key"
	keyEncryptionScope = "encryption_scope"

	unquoted = "unquoted"

	// dataSuffix ends the keys of the objects that hold records, but for an encoding. Only
	// those get a storage class: the others are small, or are rewritten, which cold classes charge for.
	dataSuffix = ".log"
)

// schemeOptions is what one kind of bucket takes in its URL.
type schemeOptions struct {
	class, encryption string
	more              []string
	// online are the classes that can be read at once, and offline those that must be restored first.
	online, offline []string
}

var optionsByScheme = map[string]schemeOptions{
	schemeS3: {
		class: keyStorageClass, encryption: keyKMSKey, more: []string{keyRegion, keyProfile, keyIfMatch, keyChecksum},
		online:  []string{"STANDARD", "STANDARD_IA", "ONEZONE_IA", "INTELLIGENT_TIERING", "GLACIER_IR", "REDUCED_REDUNDANCY"},
		offline: []string{"GLACIER", "DEEP_ARCHIVE"},
	},
	schemeAzure: {
		class: keyAccessTier, encryption: keyEncryptionScope, more: []string{keyAccount},
		online: []string{"Hot", "Cool", "Cold"}, offline: []string{"Archive"},
	},
	schemeGCS: {
		class: keyStorageClass, encryption: keyKMSKey, more: []string{keyProject},
		online: []string{"STANDARD", "NEARLINE", "COLDLINE", "ARCHIVE"},
	},
}

func (d schemeOptions) keys() []string {
	return slices.Concat([]string{keyEndpoint}, d.more, []string{keyCAFile, keyCredentialsFile, d.class, d.encryption})
}

// read sets the location's options from the query.
func (d schemeOptions) read(query url.Values, at *location) (err error) {
	at.endpoint, at.region = query.Get(keyEndpoint), query.Get(keyRegion)
	at.caFile, at.credentialsFile = query.Get(keyCAFile), query.Get(keyCredentialsFile)
	at.profile, at.account, at.project = query.Get(keyProfile), query.Get(keyAccount), query.Get(keyProject)
	at.ifMatch, at.checksum = strings.ToLower(query.Get(keyIfMatch)), s3.Checksum(strings.ToLower(query.Get(keyChecksum)))
	at.encryption = strings.TrimSpace(query.Get(d.encryption))
	plainHTTP := strings.HasPrefix(strings.ToLower(at.endpoint), "http://")
	switch {
	case at.region != "" && !plainName.MatchString(at.region):
		return errors.New("the region is malformed")
	case at.profile != "" && !profileName.MatchString(at.profile):
		return errors.New("the profile is malformed")
	case at.account != "" && !accountName.MatchString(at.account):
		return errors.New("account is the storage account's name: 3 to 24 lower-case letters and digits")
	case at.project != "" && !resourceName.MatchString(at.project):
		return errors.New("the project is malformed")
	case !slices.Contains([]string{"", "quoted", unquoted}, at.ifMatch):
		return errors.New("if_match must be quoted or unquoted")
	case !slices.Contains([]s3.Checksum{"", s3.ChecksumCRC32C, s3.ChecksumMD5, s3.ChecksumNone}, at.checksum):
		return errors.New("checksum must be crc32c, md5 or none")
	case at.encryption != "" && !resourceName.MatchString(at.encryption):
		return fmt.Errorf("%s is malformed", d.encryption)
	case plainHTTP && at.caFile != "":
		return errors.New("ca_file needs an https:// endpoint")
	case plainHTTP && at.credentialsFile != "" && at.scheme == schemeGCS:
		return errors.New("credentials_file needs an https:// endpoint")
	}
	if query.Has(d.class) {
		at.class, err = d.className(query.Get(d.class))
		if err != nil {
			return err
		}
	}
	return checkEndpoint(at.endpoint)
}

// className returns a class as the service spells it.
func (d schemeOptions) className(given string) (string, error) {
	given = strings.ReplaceAll(strings.TrimSpace(given), "-", "_")
	is := func(name string) bool { return strings.EqualFold(name, given) }
	choice := strings.Join(d.online, ", ")
	if i := slices.IndexFunc(d.online, is); i >= 0 {
		return d.online[i], nil
	}
	if i := slices.IndexFunc(d.offline, is); i >= 0 {
		return "", fmt.Errorf("objects in %s cannot be read until they are restored; choose %s from %s", d.offline[i], d.class, choice)
	}
	return "", fmt.Errorf("%s must be one of %s", d.class, choice)
}
