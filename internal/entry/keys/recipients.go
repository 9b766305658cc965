// Package keys encrypts objects in the age format, and finds the key that opens
// one. A writer needs only recipients. No error or text of it shows a secret key.
package keys

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"
)

const (
	// MaxRecipients keeps a header within [MaxHeaderSize].
	MaxRecipients = 16

	postQuantumPrefix = "age1pq1"
	secretPrefix      = "AGE-SECRET-KEY-"
	// nameLength is that of an X25519 recipient. A post-quantum one is 30 times as long, and is named by its start.
	nameLength  = 62
	fileKeySize = 16
)

// Recipients is a set of age public keys and AWS KMS keys. It can be compared with ==, and the zero value is empty.
type Recipients struct{ sorted string }

// ParseRecipients checks each text, which is an age public key or an awskms:// URL.
func ParseRecipients(texts ...string) (Recipients, error) {
	var list []string
	for _, text := range texts {
		text, err := checkRecipient(strings.TrimSpace(text))
		if err != nil {
			return Recipients{}, err
		}
		if slices.Contains(list, text) {
			continue
		}
		if list = append(list, text); len(list) > MaxRecipients {
			return Recipients{}, fmt.Errorf("a topic can have at most %d recipients", MaxRecipients)
		}
	}
	isClassic := func(recipient string) bool { return isPublicKey(recipient) && !isPostQuantum(recipient) }
	if slices.ContainsFunc(list, isPostQuantum) && slices.ContainsFunc(list, isClassic) {
		return Recipients{}, errors.New("age does not mix post-quantum public keys (age1pq1...) with others")
	}
	slices.Sort(list)
	return Recipients{strings.Join(list, " ")}, nil
}

// checkRecipient returns the text in its one spelling. It quotes only what is surely no secret.
func checkRecipient(text string) (string, error) {
	switch lower := strings.ToLower(text); {
	case strings.Contains(lower, strings.ToLower(secretPrefix)):
		return "", errors.New("that is a secret key; give its public key, which 'age-keygen -y FILE' prints")
	case strings.HasPrefix(lower, kmsScheme):
		key, err := parseKMSKey(text)
		return key.String(), err
	case strings.HasPrefix(lower, "age1"):
		recipient, err := parsePublicKey(lower)
		if err == nil {
			_, err = recipient.Wrap(make([]byte, fileKeySize)) // only this refuses a key of low order
		}
		if err != nil {
			return "", fmt.Errorf("%q is not an X25519 or post-quantum age public key, or has a typing error", nameOf(text))
		}
		return lower, nil
	}
	return "", errors.New("a recipient is an age public key (age1...) or a key in AWS KMS (awskms://...)")
}

func isPublicKey(recipient string) bool { return !strings.HasPrefix(recipient, kmsScheme) }

func isPostQuantum(recipient string) bool { return strings.HasPrefix(recipient, postQuantumPrefix) }

func parsePublicKey(text string) (age.Recipient, error) {
	if isPostQuantum(text) {
		return age.ParseHybridRecipient(text)
	}
	return age.ParseX25519Recipient(text)
}

// IsZero reports whether there are no recipients.
func (r Recipients) IsZero() bool { return r.sorted == "" }

// List returns the recipients, in order.
func (r Recipients) List() []string { return strings.Fields(r.sorted) }

// Names returns the recipients as the archive and messages name them.
func (r Recipients) Names() (names []string) {
	for _, text := range r.List() {
		names = append(names, nameOf(text))
	}
	return names
}

func nameOf(recipient string) string {
	if !isPublicKey(recipient) {
		name, _, _ := strings.Cut(recipient, "?")
		return name
	}
	if len(recipient) > nameLength {
		return recipient[:nameLength] + "..."
	}
	return recipient
}
