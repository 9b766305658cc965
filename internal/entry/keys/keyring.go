package keys

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"filippo.io/age"
)

var (
	// ErrNoKey means that nothing which the reader has can decrypt an object.
	ErrNoKey = errors.New("no key")
	// ErrKeyGone comes with ErrNoKey where a key in KMS is disabled or deleted, and so opens nothing for anyone.
	ErrKeyGone = errors.New("the KMS key is disabled or deleted")
	// ErrBadHeader means that an object's header has changed since it was written.
	ErrBadHeader = errors.New("its age header has been changed")
)

// Keyring is a reader's identities. It also asks AWS KMS, for the objects that
// name a key there. The zero value has no identities, and is safe for concurrent
// use. A nil Keyring opens nothing, and asks nobody.
type Keyring struct {
	identities atomic.Pointer[[]age.Identity]
	kms        kmsReader
}

// NewKeyring returns a keyring with the identities in some files, of which there may be none.
func NewKeyring(identityFiles ...string) (*Keyring, error) {
	var all []age.Identity
	for _, path := range identityFiles {
		if secretKey.MatchString(path) {
			return nil, errors.New("that is a secret key; give the path of a file that has it")
		}
		identities, err := readIdentities(path)
		if err != nil {
			return nil, fmt.Errorf("identity file %s: %w", path, err)
		}
		all = append(all, identities...)
	}
	k := &Keyring{}
	k.identities.Store(&all)
	return k, nil
}

// Replace gives k the identities of another keyring in place of its own.
func (k *Keyring) Replace(other *Keyring) { k.identities.Store(new(other.loaded())) }

func (k *Keyring) loaded() []age.Identity {
	if k == nil || k.identities.Load() == nil {
		return nil
	}
	return *k.identities.Load()
}

// HasIdentities reports whether the keyring was given a file.
func (k *Keyring) HasIdentities() bool { return len(k.loaded()) > 0 }

// Opens reports whether one of the identities belongs to a recipient, as [Recipients.Names] gives it.
func (k *Keyring) Opens(name string) bool {
	for _, identity := range k.loaded() {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			if identity.Recipient().String() == name {
				return true
			}
		case *age.HybridIdentity:
			if nameOf(identity.Recipient().String()) == name {
				return true
			}
		}
	}
	return false
}

// Unlock returns an identity that opens the header's object, and no other. The
// error is [ErrNoKey] or [ErrBadHeader], unless KMS has failed in a way that may pass.
func (k *Keyring) Unlock(ctx context.Context, h Header) (age.Identity, error) {
	if opened, err := unlockWith(h, k.loaded()...); opened != nil || err != nil {
		return opened, err
	}
	advice := "give the identity of one with --identity-file"
	if k.HasIdentities() {
		advice = "no identity file has the key of one"
	}
	noKey := fmt.Errorf("%w: it is encrypted to %s", ErrNoKey, strings.Join(h.Recipients, ", "))
	if slices.ContainsFunc(h.Recipients, isPublicKey) {
		noKey = fmt.Errorf("%w; %s", noKey, advice)
	}
	if k == nil || len(h.wrapped) == 0 {
		return nil, noKey
	}
	identity, err := k.kms.unwrapAny(ctx, h.wrapped)
	if isRefusal(err) {
		err = fmt.Errorf("%w; %w", noKey, err)
	}
	if err != nil {
		return nil, err
	}
	if opened, _ := unlockWith(h, identity); opened != nil {
		return opened, nil
	}
	return nil, ErrBadHeader
}

// unlockWith returns nil if none of the identities fits.
func unlockWith(h Header, identities ...age.Identity) (age.Identity, error) {
	if len(identities) == 0 {
		return nil, nil
	}
	fileKey, err := age.DecryptHeader(h.Bytes, identities...)
	if _, noMatch := errors.AsType[*age.NoIdentityMatchError](err); noMatch {
		return nil, nil
	}
	if err != nil {
		return nil, ErrBadHeader
	}
	return age.NewInjectedFileKeyIdentity(fileKey), nil
}
