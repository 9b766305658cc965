// Package amazon has what the clients of Amazon's services share: their
// settings, and the kinds of bucket that cannot be a store.
package amazon

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
)

// metadataTimeout is what a machine outside EC2 can lose by asking.
const metadataTimeout = 2 * time.Second

var errProcess = errors.New("the profile's credential_process failed, or printed no credentials; run it to see why")

// LoadSettings returns the SDK's settings, with credentials whose errors show no secret. It makes no request.
func LoadSettings(ctx context.Context, options ...func(*config.LoadOptions) error) (aws.Config, error) {
	settings, err := config.LoadDefaultConfig(ctx, append(options, config.WithLogger(logging.Nop{}))...)
	if cache, ok := settings.Credentials.(*aws.CredentialsCache); ok {
		settings.Credentials = redactingCredentials{cache}
	}
	return settings, err
}

// redactingCredentials drops the SDK's error about a credential_process, which quotes what the process
// printed. The process runs again whenever its credentials expire, so any request can meet that error.
type redactingCredentials struct{ *aws.CredentialsCache }

func (c redactingCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := c.CredentialsCache.Retrieve(ctx)
	if _, fromProcess := errors.AsType[*processcreds.ProviderError](err); fromProcess {
		return found, errProcess
	}
	return found, err
}

// CredentialSources says where the credentials of settings come from.
func CredentialSources(settings aws.Config) []aws.CredentialSource {
	if provider, ok := settings.Credentials.(aws.CredentialProviderSource); ok {
		return provider.ProviderSources()
	}
	return nil
}

// HostRegion returns the region of this EC2 host. It returns "" on any other
// machine, and where the settings turn the metadata service off.
func HostRegion(ctx context.Context, settings aws.Config) string {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	client := imds.NewFromConfig(settings, func(o *imds.Options) { o.Retryer = aws.NopRetryer{} })
	answer, err := client.GetRegion(ctx, nil)
	if err != nil {
		return ""
	}
	return answer.Region
}
