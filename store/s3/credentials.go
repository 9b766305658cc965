package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"

	"github.com/sediment-kafka/sediment/store"
)

const (
	defaultProfile     = "default"
	credentialsTimeout = 10 * time.Second
	credentialsHint    = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
		"or credentials_file, the profile or the role, and its permissions on the bucket"
)

// loadSettings asks the SDK, and adds to c the files that the SDK has read, so
// that those rotate too.
func loadSettings(ctx context.Context, c *Config) (aws.Config, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(c.Region), config.WithLogger(logging.Nop{}))
	if err != nil {
		return settings, fmt.Errorf("load the AWS settings: %w", err)
	}
	settings.Region = cmp.Or(settings.Region, defaultRegion)
	for _, source := range settings.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			c.CAFile = cmp.Or(c.CAFile, source.CustomCABundle)
		case config.SharedConfig:
			c.CAFile = cmp.Or(c.CAFile, source.CustomCABundle)
		}
	}
	if c.CredentialsFile != "" {
		return settings, nil
	}
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	found, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return settings, fmt.Errorf("%w: found no credentials (%w); check %s", store.ErrDenied, err, credentialsHint)
	}
	c.CredentialsFile = fileOf(found)
	return settings, nil
}

// fileOf returns the file that found came from, if parseKeys reads it alike.
func fileOf(found aws.Credentials) string {
	path, ok := strings.CutPrefix(found.Source, "SharedConfigCredentials: ")
	if !ok {
		return ""
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	keys, err := parseKeys(string(content), profile())
	if err != nil || keys.AccessKeyID != found.AccessKeyID ||
		keys.SecretAccessKey != found.SecretAccessKey || keys.SessionToken != found.SessionToken {
		return ""
	}
	return path
}

func profile() string { return cmp.Or(os.Getenv("AWS_PROFILE"), defaultProfile) }

// parseKeys reads a profile of a shared credentials file. Lines before the first
// section count too, so a file of environment variables will do.
func parseKeys(content, profile string) (aws.Credentials, error) {
	var keys aws.Credentials
	chosen := true
	for line := range strings.Lines(content) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "export ")
		if section, ok := strings.CutPrefix(line, "["); ok {
			section, _, _ = strings.Cut(section, "]")
			chosen = strings.TrimPrefix(strings.TrimSpace(section), "profile ") == profile
		}
		name, value, _ := strings.Cut(line, "=")
		value = strings.Trim(strings.TrimSpace(value), `"'`)
		if !chosen {
			continue
		}
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "aws_access_key_id":
			keys.AccessKeyID = value
		case "aws_secret_access_key":
			keys.SecretAccessKey = value
		case "aws_session_token":
			keys.SessionToken = value
		}
	}
	if !keys.HasKeys() {
		return aws.Credentials{}, errors.New("it lacks aws_access_key_id or aws_secret_access_key for the profile " + profile)
	}
	return keys, nil
}

type staticKeys aws.Credentials

func (k staticKeys) Retrieve(context.Context) (aws.Credentials, error) {
	return aws.Credentials(k), nil
}
