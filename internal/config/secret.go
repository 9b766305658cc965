package config

import (
	"errors"
	"regexp"
)

// secretKey matches an age secret key, or the start of one that a message has cut short.
var secretKey = regexp.MustCompile(`(?i)AGE-SECRET-KEY-(PQ-)?1[A-Z0-9]+`)

// errSecretKey is for every setting, since any value can end up in a log or in an object's name.
var errSecretKey = errors.New("that is a secret key, which no setting takes; identity_file takes the path of its file, " +
	"and encrypt_to its public key, which 'age-keygen -y FILE' prints")

// HideSecretKeys returns a message without any secret key that it quotes from the user.
func HideSecretKeys(message string) string {
	return secretKey.ReplaceAllLiteralString(message, "(a secret key)")
}

// withoutSecretKeys covers the text that is quoted before it is any setting's value, such as an unknown key.
func withoutSecretKeys(err error) error {
	if err == nil || !secretKey.MatchString(err.Error()) {
		return err
	}
	return errors.New(HideSecretKeys(err.Error()))
}
