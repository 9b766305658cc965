package keys

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kms"
)

// KMS wraps an age identity, and not a file key. The stock age can open an object
// with what 'aws kms decrypt' prints, and one request serves many objects. A writer
// forgets the identity once KMS has wrapped it.

const (
	kmsStanza = "sediment-awskms"
	// keyLife is how long an answer of KMS is used, and so how soon a disabled key or a withdrawn permission shows.
	keyLife = time.Hour
)

// wrappedIdentity is an age identity that only one key in KMS can unwrap.
type wrappedIdentity struct {
	key  kmsKey
	blob []byte
}

func parseKMSStanza(s *age.Stanza) (wrappedIdentity, error) {
	if len(s.Args) > 0 && len(s.Body) > 0 {
		if key, ok := parseKeyARN(s.Args[0]); ok {
			return wrappedIdentity{key, s.Body}, nil
		}
	}
	return wrappedIdentity{}, errors.New("its header has a KMS stanza without a key's ARN and a wrapped identity")
}

// memoKey is short however long the blob is.
func (w wrappedIdentity) memoKey() string {
	return fmt.Sprintf("%s %x", w.key.id, sha256.Sum256(w.blob))
}

// kmsRecipient is a public key, and a stanza with its wrapped identity.
type kmsRecipient struct {
	public age.Recipient
	stanza *age.Stanza
}

// kmsWriter makes a recipient for each KMS key. The zero value is ready.
type kmsWriter struct {
	clients    kmsClients
	recipients memo[kmsRecipient]
}

// recipient returns one of the same kind as the topic's other recipients, since age does not mix the two.
func (w *kmsWriter) recipient(ctx context.Context, url string, postQuantum bool) (kmsRecipient, error) {
	return w.recipients.get(ctx, fmt.Sprint(url, " ", postQuantum), keyLife, func() (kmsRecipient, error) {
		return w.newRecipient(ctx, url, postQuantum)
	})
}

func generateKey(postQuantum bool) (public age.Recipient, secret string, _ error) {
	if postQuantum {
		identity, err := age.GenerateHybridIdentity()
		if err != nil {
			return nil, "", err
		}
		return identity.Recipient(), identity.String(), nil
	}
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, "", err
	}
	return identity.Recipient(), identity.String(), nil
}

func (w *kmsWriter) newRecipient(ctx context.Context, url string, postQuantum bool) (none kmsRecipient, _ error) {
	key, err := parseKMSKey(url)
	if err != nil {
		return none, err
	}
	public, secret, err := generateKey(postQuantum)
	if err != nil {
		return none, err
	}
	client, err := w.clients.get(ctx, key.region)
	if err != nil {
		return none, err
	}
	request, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	answer, err := client.Encrypt(request, &kms.EncryptInput{KeyId: &key.id, Plaintext: []byte(secret)})
	if err != nil {
		return none, classifyRequestError(err)
	}
	// The answer has the key's ARN, which stays true when an alias moves.
	stanza := &age.Stanza{Type: kmsStanza, Args: []string{aws.ToString(answer.KeyId)}, Body: answer.CiphertextBlob}
	if _, err := parseKMSStanza(stanza); err != nil {
		return none, errors.New("the answer of KMS lacks the key's ARN or the ciphertext, so no reader could use it")
	}
	return kmsRecipient{public, stanza}, nil
}

// kmsReader unwraps identities. The zero value is ready.
type kmsReader struct {
	clients    kmsClients
	identities memo[age.Identity]
}

// unwrapAny returns one of the identities. Its error is a [refusal] only if every key has refused.
func (r *kmsReader) unwrapAny(ctx context.Context, all []wrappedIdentity) (age.Identity, error) {
	for _, w := range all { // so that a region which is down delays only the first read
		if identity, ok := r.identities.peek(w.memoKey()); ok {
			return identity, nil
		}
	}
	var refusals []string
	var failure error
	keyGone := false
	for _, w := range all {
		identity, err := r.identities.get(ctx, w.memoKey(), keyLife, func() (age.Identity, error) { return r.unwrap(ctx, w) })
		switch {
		case err == nil:
			return identity, nil
		case isRefusal(err):
			refusals = append(refusals, fmt.Sprintf("KMS key %s cannot be used: %v", w.key.id, err))
			keyGone = keyGone || errors.Is(err, ErrKeyGone)
		default:
			failure = fmt.Errorf("KMS key %s: %w", w.key.id, err)
		}
	}
	if failure != nil {
		return nil, failure
	}
	return nil, refusal{strings.Join(refusals, "; "), keyGone}
}

func (r *kmsReader) unwrap(ctx context.Context, w wrappedIdentity) (age.Identity, error) {
	client, err := r.clients.get(ctx, w.key.region)
	if err != nil {
		return nil, err
	}
	request, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	answer, err := client.Decrypt(request, &kms.DecryptInput{KeyId: &w.key.id, CiphertextBlob: w.blob})
	if err != nil {
		return nil, classifyRequestError(err)
	}
	if len(answer.Plaintext) == 0 { // as when something else answers in its place
		return nil, errors.New("the answer of KMS is empty")
	}
	identities, err := age.ParseIdentities(bytes.NewReader(answer.Plaintext))
	if err != nil {
		return nil, refusal{text: "what KMS returned is no age identity"}
	}
	return identities[0], nil
}
