package keys

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sediment-kafka/sediment/internal/amazon"
)

const (
	kmsTimeout = 30 * time.Second
	// clientLife is how soon a rotated file of credentials is read again.
	clientLife = time.Minute
)

// These answers say "not you", and "not this key, for anyone". Any other, such as
// an expired token or a proxy's own error, says nothing about the key.
var (
	deniedCodes = []string{
		"AccessDeniedException", "UnrecognizedClientException",
		"IncorrectKeyException", "InvalidCiphertextException", "InvalidKeyUsageException",
	}
	keyGoneCodes = []string{"NotFoundException", "DisabledException", "KMSInvalidStateException"}
)

// refusal is a failure that asking again does not mend. A reader takes it to mean that it has no key.
type refusal struct {
	text    string
	keyGone bool
}

func (r refusal) Error() string { return r.text }

func (r refusal) Is(target error) bool { return r.keyGone && target == ErrKeyGone }

func isRefusal(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

// kmsClients has a client for each region. The zero value is ready.
type kmsClients struct {
	clients        memo[*kms.Client]
	hadCredentials atomic.Bool
}

func (c *kmsClients) get(ctx context.Context, region string) (*kms.Client, error) {
	return c.clients.get(ctx, region, clientLife, func() (*kms.Client, error) { return c.connect(ctx, region) })
}

func (c *kmsClients) connect(ctx context.Context, region string) (*kms.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	settings, err := amazon.LoadSettings(ctx, config.WithRegion(region))
	if err != nil {
		return nil, fmt.Errorf("load the AWS settings: %s", printable(err))
	}
	if settings.Region == "" {
		if host := amazon.HostRegion(ctx, settings); awsRegion.MatchString(host) {
			return c.connect(ctx, host)
		}
		return nil, errors.New("no region is known: add ?region= to the key, give its ARN, or set AWS_REGION")
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, classifyCredentialsError(err, amazon.CredentialSources(settings), c.hadCredentials.Load())
	}
	c.hadCredentials.Store(true)
	return kms.NewFromConfig(settings), nil
}

// classifyCredentialsError tells a machine that has no credentials from one that cannot get them just now. The SDK
// turns to the EC2 metadata service when nothing is set up, so a failure of any other source is of the second kind.
func classifyCredentialsError(err error, sources []aws.CredentialSource, hadCredentials bool) error {
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	busy := answered && (response.HTTPStatusCode() == http.StatusTooManyRequests ||
		response.HTTPStatusCode() >= http.StatusInternalServerError)
	if slices.Equal(sources, []aws.CredentialSource{aws.CredentialSourceIMDS}) && !busy && !hadCredentials {
		return refusal{text: "found no AWS credentials: " + printable(err)}
	}
	return fmt.Errorf("get AWS credentials: %s", printable(err))
}

// classifyRequestError wraps nothing, so that a request's time-out does not pass for that of its caller.
func classifyRequestError(err error) error {
	answer, answered := errors.AsType[smithy.APIError](err)
	if answered && slices.Contains(slices.Concat(deniedCodes, keyGoneCodes), answer.ErrorCode()) {
		return refusal{printable(answer), slices.Contains(keyGoneCodes, answer.ErrorCode())}
	}
	return errors.New(printable(err))
}

// printable returns the text of an error that may quote a server, fit for a terminal.
func printable(err error) string {
	return strings.Map(func(r rune) rune {
		if isUnprintable(r) {
			return '?'
		}
		return r
	}, err.Error())
}
