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
	"github.com/aws/smithy-go"

	"github.com/sediment-kafka/sediment/store"
)

const (
	defaultProfile     = "default"
	credentialsTimeout = 10 * time.Second
	credentialsHint    = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
		"or credentials_file, the profile or the role, and its permissions on the bucket"
)

// checkCredentials tries the SDK's credentials. It returns the file that they
// came from, if there is one to watch for new keys.
func (s settings) checkCredentials(ctx context.Context, profile string) (file string, err error) {
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	found, err := s.Credentials.Retrieve(ctx)
	if err == nil {
		return fileOf(found, profile), nil
	}
	failure := fmt.Errorf("%w: found no credentials (%w); check %s", store.ErrDenied, err, credentialsHint)
	if call, ok := errors.AsType[*smithy.OperationError](err); ok && call.ServiceID == "STS" {
		return "", s.explainGuess(failure)
	}
	return "", failure
}

// fileOf returns the file that found came from, if parseKeys reads it alike.
func fileOf(found aws.Credentials, profile string) string {
	path, ok := strings.CutPrefix(found.Source, "SharedConfigCredentials: ")
	if !ok {
		return ""
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	keys, err := parseKeys(string(content), profile)
	if err != nil || keys.AccessKeyID != found.AccessKeyID ||
		keys.SecretAccessKey != found.SecretAccessKey || keys.SessionToken != found.SessionToken {
		return ""
	}
	return path
}

func (c Config) profile() string { return cmp.Or(c.Profile, os.Getenv("AWS_PROFILE"), defaultProfile) }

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
