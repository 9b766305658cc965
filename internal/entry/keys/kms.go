package keys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

// KMS wraps an age identity, and not a file key. The stock age can open an object
// with what 'aws kms decrypt' prints, and one request serves many objects. A writer
// forgets the identity once KMS has wrapped it.

const (
	kmsScheme  = "awskms://"
	kmsStanza  = "sediment-awskms"
	kmsTimeout = 30 * time.Second
)

var (
	kmsKeyID  = regexp.MustCompile(`^[A-Za-z0-9:/_-]{1,512}$`)
	awsRegion = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
)

type kmsKey struct{ id, region string }

// parseKMSKey reads awskms://KEY[?region=REGION], where KEY is an id, an alias or an ARN.
func parseKMSKey(text string) (kmsKey, error) {
	id, query, _ := strings.Cut(strings.TrimPrefix(text, kmsScheme), "?")
	key := kmsKey{id: strings.TrimPrefix(id, "/")}
	if !kmsKeyID.MatchString(key.id) {
		return key, errors.New("a KMS key is awskms://KEY-ID, awskms://alias/NAME or awskms://ARN")
	}
	options, err := url.ParseQuery(query)
	key.region = options.Get("region")
	if err != nil || query != "" && query != "region="+key.region {
		return key, fmt.Errorf("%s takes only ?region=; AWS_ENDPOINT_URL_KMS sets another endpoint", nameOf(text))
	}
	if named, err := arn.Parse(key.id); err == nil {
		key.region = cmp.Or(key.region, named.Region)
	}
	if key.region != "" && !awsRegion.MatchString(key.region) {
		return key, fmt.Errorf("%s: %q is not a region", nameOf(text), key.region)
	}
	return key, nil
}

// client is made for each request. Those are rare, and credentials that were rotated are then read again.
func (k kmsKey) client(ctx context.Context) (*kms.Client, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(k.region), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("load the AWS settings: %w", err)
	}
	if settings.Region == "" {
		return nil, errors.New("no region is known: add ?region= to the key, give its ARN, or set AWS_REGION")
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("found no AWS credentials: %w", err)
	}
	return kms.NewFromConfig(settings), nil
}

// kmsRecipient is a public key, and a stanza with its identity, which only KMS can unwrap.
type kmsRecipient struct {
	public age.Recipient
	stanza *age.Stanza
}

func newKMSRecipient(ctx context.Context, text string) (none kmsRecipient, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	key, err := parseKMSKey(text)
	if err != nil {
		return none, err
	}
	client, err := key.client(ctx)
	if err != nil {
		return none, err
	}
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return none, err
	}
	wrapped, err := client.Encrypt(ctx, &kms.EncryptInput{KeyId: &key.id, Plaintext: []byte(identity.String())})
	if err != nil {
		return none, err
	}
	// The answer has the key's ARN, which stays true when an alias moves.
	stanza := &age.Stanza{Type: kmsStanza, Args: []string{aws.ToString(wrapped.KeyId)}, Body: wrapped.CiphertextBlob}
	return kmsRecipient{identity.Recipient(), stanza}, nil
}

// kmsRefusal is a failure that asking again does not mend.
type kmsRefusal struct{ error }

// unwrapIdentity asks KMS for the identity in a stanza.
func unwrapIdentity(ctx context.Context, s *age.Stanza) (age.Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	key, err := parseKMSKey(s.Args[0])
	if err != nil {
		return nil, kmsRefusal{err}
	}
	client, err := key.client(ctx)
	if err != nil {
		return nil, kmsRefusal{err}
	}
	unwrapped, err := client.Decrypt(ctx, &kms.DecryptInput{KeyId: &key.id, CiphertextBlob: s.Body})
	if _, answered := errors.AsType[smithy.APIError](err); answered && !retry.NewStandard().IsErrorRetryable(err) {
		return nil, kmsRefusal{err}
	}
	if err != nil {
		return nil, err
	}
	identity, err := age.ParseX25519Identity(string(unwrapped.Plaintext))
	if err != nil {
		return nil, kmsRefusal{errors.New("what KMS returned is no age identity")}
	}
	return identity, nil
}
