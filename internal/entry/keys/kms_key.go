package keys

import (
	"errors"
	"regexp"
	"strings"
)

const (
	kmsScheme = "awskms://"
	// A region becomes a part of a host name. This shape leaves out the likes of
	// s3-us-west-2, under which kms.REGION.amazonaws.com would be somebody's bucket.
	regionPattern = `[a-z]{2,4}(?:-[a-z]{1,16}){1,3}-[0-9]{1,2}`
	keyPattern    = `[A-Za-z0-9-]{1,128}`
	aliasPattern  = `alias/[A-Za-z0-9/_-]{1,250}`
	arnPrefix     = `arn:aws[a-z-]{0,16}:kms:(` + regionPattern + `):[0-9]{12}:`
)

var (
	awsRegion = regexp.MustCompile(`^` + regionPattern + `$`)
	keyName   = regexp.MustCompile(`^(?:` + keyPattern + `|` + aliasPattern + `)$`)
	keyARN    = regexp.MustCompile(`^` + arnPrefix + `key/` + keyPattern + `$`)
	aliasARN  = regexp.MustCompile(`^` + arnPrefix + aliasPattern + `$`)
)

// kmsKey is an id, an alias or an ARN. Without a region it is in that of the AWS settings.
type kmsKey struct{ id, region string }

// parseKMSKey reads awskms://KEY[?region=REGION]. Its errors quote nothing, since a URL may have credentials.
func parseKMSKey(text string) (kmsKey, error) {
	_, rest, _ := strings.Cut(text, "://")
	id, query, hasQuery := strings.Cut(rest, "?")
	key := kmsKey{id: strings.TrimPrefix(id, "/")}
	for _, arn := range []*regexp.Regexp{keyARN, aliasARN} {
		if match := arn.FindStringSubmatch(key.id); match != nil {
			key.region = match[1]
		}
	}
	if key.region == "" && !keyName.MatchString(key.id) {
		return kmsKey{}, errors.New("a KMS key is awskms://KEY-ID, awskms://alias/NAME or awskms://ARN")
	}
	if !hasQuery {
		return key, nil
	}
	region, isRegion := strings.CutPrefix(query, "region=")
	switch {
	case !isRegion || strings.Contains(region, "&"):
		return kmsKey{}, errors.New("a KMS key takes only ?region=; AWS_ENDPOINT_URL_KMS sets another endpoint")
	case !awsRegion.MatchString(region):
		return kmsKey{}, errors.New("a KMS key's ?region= is like eu-west-1")
	case key.region != "" && key.region != region:
		return kmsKey{}, errors.New("a KMS key's ?region= is not the one in its ARN; remove it")
	}
	return kmsKey{key.id, region}, nil
}

// parseKeyARN takes only the form in which KMS itself names a key.
func parseKeyARN(text string) (kmsKey, bool) {
	match := keyARN.FindStringSubmatch(text)
	if match == nil {
		return kmsKey{}, false
	}
	return kmsKey{text, match[1]}, true
}

// String returns the key's URL, in its one spelling.
func (k kmsKey) String() string {
	if k.region == "" || strings.HasPrefix(k.id, "arn:") {
		return kmsScheme + k.id
	}
	return kmsScheme + k.id + "?region=" + k.region
}
