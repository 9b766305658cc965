// Package sasl checks clients against a file of users, by the SASL mechanisms
// PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
package sasl

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const plain = "PLAIN"

// Exchange answers a client's next message. Done, with no error, means that it has signed in.
type Exchange func(message []byte) (reply []byte, done bool, err error)

// Users is safe for concurrent use. It keeps no password.
type Users struct {
	secret []byte
	users  map[string]user
}

type user struct {
	digest []byte
	scram  map[string]scramKeys
}

// Mechanisms returns the names that Begin knows.
func Mechanisms() []string {
	return append([]string{plain}, slices.Sorted(maps.Keys(scramHashes()))...)
}

func newUsers(passwords map[string]string) (*Users, error) {
	u := &Users{secret: []byte(rand.Text()), users: map[string]user{}}
	for name, password := range passwords {
		u.users[name] = user{digest: u.digest("password", password), scram: map[string]scramKeys{}}
		for mechanism, hash := range scramHashes() {
			keys, err := deriveKeys(hash, password, u.salt(name))
			if err != nil {
				return nil, fmt.Errorf("derive the keys of %q: %w", name, err)
			}
			u.users[name].scram[mechanism] = keys
		}
	}
	return u, nil
}

func (u *Users) digest(purpose, text string) []byte {
	return sign(sha256.New, u.secret, purpose+":"+text)
}

// salt exists for any name, so that it does not show which users do.
func (u *Users) salt(name string) []byte { return u.digest("salt", name) }

// Begin returns nil for an unknown mechanism.
func (u *Users) Begin(mechanism string) Exchange {
	if mechanism == plain {
		return u.plain
	}
	if hash := scramHashes()[mechanism]; hash != nil {
		return (&scram{users: u, mechanism: mechanism, hash: hash}).step
	}
	return nil
}

func (u *Users) plain(message []byte) (reply []byte, done bool, err error) {
	actAs, rest, _ := strings.Cut(string(message), "\x00")
	name, password, _ := strings.Cut(rest, "\x00")
	if !hmac.Equal(u.digest("password", password), u.users[name].digest) || actAs != "" && actAs != name {
		return nil, false, u.authError(name)
	}
	return nil, true, nil
}

// authError does not quote an unknown name, which may be a password in the wrong place.
func (u *Users) authError(name string) error {
	if _, ok := u.users[name]; ok {
		return fmt.Errorf("user %q failed to sign in", name)
	}
	return errors.New("an unknown user tried to sign in")
}
