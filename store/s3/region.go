package s3

import (
	"net/http"
	"regexp"
	"slices"

	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const defaultRegion = "us-east-1"

var (
	// A request that crosses the border of an opt-in region gets the first of these, and not a redirect.
	wrongRegionCodes = []string{"IllegalLocationConstraintException", "PermanentRedirect", "InvalidRegion"}
	// Not every such answer has the header that names the region.
	regionInMessage = regexp.MustCompile(`The ([\w-]+) location constraint|is wrong; expecting ['"]([\w-]+)['"]`)
	// A region becomes a part of a host's name.
	regionName = regexp.MustCompile(`^[\w-]{1,64}$`)
)

// wrongRegionError is an answer that names the bucket's region.
type wrongRegionError struct {
	error
	region string
}

func (e *wrongRegionError) Unwrap() error { return e.error }

// explainRegion names region= if failure says that the bucket is elsewhere.
func explainRegion(failure *remote.StatusError, code string, header http.Header) error {
	region := namedRegion(failure.Reason, header)
	redirect := failure.Status == http.StatusMovedPermanently || failure.Status == http.StatusTemporaryRedirect
	elsewhere := slices.Contains(wrongRegionCodes, code)
	switch {
	case region != "" && (elsewhere || redirect || code == "AuthorizationHeaderMalformed"):
		return &wrongRegionError{remote.WithAdvice(failure, "set region="+region+" in the store's URL"), region}
	case elsewhere:
		return remote.WithAdvice(failure, "set region= in the store's URL to the bucket's region")
	}
	return failure
}

func namedRegion(message string, header http.Header) string {
	region := header.Get("X-Amz-Bucket-Region")
	if match := regionInMessage.FindStringSubmatch(message); region == "" && match != nil {
		region = match[1] + match[2]
	}
	switch {
	case region == "unspecified": // The two oldest regions have location constraints of their own.
		return defaultRegion
	case region == "EU":
		return "eu-west-1"
	case !regionName.MatchString(region):
		return ""
	}
	return region
}

// explainGuess is for a failure that a wrong region can cause without saying so: the default
// region may be out of a private network's reach, and knows no account of GovCloud or China.
func (s settings) explainGuess(err error) error {
	if err == nil || !s.guessed {
		return err
	}
	return remote.WithAdvice(err, "no region is set, so "+defaultRegion+" was tried: "+
		"if the bucket or the role is elsewhere, set region= in the store's URL")
}
