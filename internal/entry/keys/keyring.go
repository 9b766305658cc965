package keys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxIdentityFile = 1 << 20

var (
	// ErrNoKey means that nothing which the reader has can decrypt an object.
	ErrNoKey = errors.New("no key")
	// ErrBadHeader means that an object's header has changed since it was written.
	ErrBadHeader = errors.New("its age header has been changed")
)

// Keyring is a reader's identities. It also asks AWS KMS, for the objects that
// name a key there. The zero value has no identities, and is safe for concurrent
// use. A nil Keyring opens nothing, and asks nobody.
type Keyring struct {
	identities atomic.Pointer[[]age.Identity]
	kms        memo[age.Identity]
}

// NewKeyring returns a keyring with the identities in some files, of which there may be none.
func NewKeyring(identityFiles ...string) (*Keyring, error) {
	var all []age.Identity
	for _, path := range identityFiles {
		if strings.Contains(strings.ToUpper(path), secretPrefix+"1") {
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

func readIdentities(path string) (identities []age.Identity, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxIdentityFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxIdentityFile {
		return nil, errors.New("it is larger than 1 MiB")
	}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		parsed, err := age.ParseIdentities(strings.NewReader(strings.ToUpper(line)))
		if err != nil { // its error can quote a part of the key
			return nil, fmt.Errorf("line %d is not an age secret key (%s...), as age-keygen writes it", i+1, secretPrefix)
		}
		identities = append(identities, parsed...)
	}
	if len(identities) == 0 {
		return nil, errors.New("it has no key")
	}
	return identities, nil
}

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
	var failure error
	for _, s := range h.stanzas {
		if k == nil || s.Type != kmsStanza || len(s.Args) == 0 {
			continue
		}
		identity, err := k.kms.get(ctx, s.Args[0]+" "+string(s.Body), func() (age.Identity, error) { return unwrapIdentity(ctx, s) })
		if err == nil {
			if opened, err := unlockWith(h, identity); opened != nil || err != nil {
				return opened, err
			}
			return nil, ErrBadHeader
		}
		if _, refused := errors.AsType[kmsRefusal](err); refused {
			advice = fmt.Sprintf("KMS key %s cannot be used: %v", s.Args[0], err)
		} else {
			failure = fmt.Errorf("KMS key %s: %w", s.Args[0], err)
		}
	}
	if failure != nil {
		return nil, failure
	}
	return nil, fmt.Errorf("%w: it is encrypted to %s; %s", ErrNoKey, strings.Join(h.Recipients, ", "), advice)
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
