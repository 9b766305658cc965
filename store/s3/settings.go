package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/sediment-kafka/sediment/internal/amazon"
)

// settings are the SDK's, always with a region.
type settings struct {
	aws.Config
	// endpoint is that of a service other than Amazon's, wherever it was set.
	endpoint string
	// guessed means that nothing named a region.
	guessed bool
}

// loadSettings asks no service but EC2's metadata, and that only for a region.
func loadSettings(ctx context.Context, c Config) (settings, error) {
	loaded, err := loadInRegion(ctx, c, c.Region)
	if err != nil {
		return settings{}, err
	}
	s := settings{Config: loaded, endpoint: aws.ToString(newClient(c, loaded).Options().BaseEndpoint)}
	if err := amazon.CheckBucket(c.Bucket, s.endpoint); err != nil {
		return settings{}, err
	}
	if loaded.Region != "" {
		return s, nil
	}
	// The host's region means nothing to another service, but only Amazon takes the host's role.
	var region string
	hostRole := c.CredentialsFile == "" && slices.Contains(amazon.CredentialSources(loaded), aws.CredentialSourceIMDS)
	if s.endpoint == "" || hostRole {
		region = amazon.HostRegion(ctx, loaded)
	}
	s.guessed = region == ""
	// The SDK gives STS its region while it loads, so setting one afterwards is too late for a role.
	s.Config, err = loadInRegion(ctx, c, cmp.Or(region, defaultRegion))
	return s, err
}

func loadInRegion(ctx context.Context, c Config, region string) (aws.Config, error) {
	profile := c.Profile
	if c.CredentialsFile != "" {
		profile = "" // It is one of that file's, which the SDK does not read.
	}
	loaded, err := amazon.LoadSettings(ctx, config.WithRegion(region), config.WithSharedConfigProfile(profile))
	if _, missing := errors.AsType[config.SharedConfigProfileNotExistError](err); missing && c.CredentialsFile != "" {
		// The SDK insists on finding AWS_PROFILE, which may be only in that file.
		files := config.WithSharedCredentialsFiles([]string{c.CredentialsFile})
		loaded, err = amazon.LoadSettings(ctx, config.WithRegion(region), files)
	}
	if err != nil {
		return loaded, fmt.Errorf("load the AWS settings: %w", err)
	}
	return loaded, nil
}

// caBundle returns the file of authorities that the SDK has read, if any.
func (s settings) caBundle() string {
	var file string
	for _, source := range s.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			file = cmp.Or(file, source.CustomCABundle)
		case config.SharedConfig:
			file = cmp.Or(file, source.CustomCABundle)
		}
	}
	return file
}
