// Package keys says which keys every backend accepts.
package keys

import (
	"errors"
	"io/fs"
	"strings"
	"unicode"
)

// ErrInvalid means that a key would name different things in different stores.
var ErrInvalid = errors.New(`invalid key: it must be UTF-8 without control characters, backslashes, or empty, "." or ".." components`)

var errNotFolder = errors.New("invalid folder: it must be empty or end in a slash")

// Check refuses a key that a file system, proxy or service might rewrite.
func Check(key string) error {
	if key == "." || !fs.ValidPath(key) || strings.ContainsFunc(key, rewritten) {
		return ErrInvalid
	}
	return nil
}

// CheckPrefix refuses a prefix that no valid key starts with.
func CheckPrefix(prefix string) error { return Check(prefix + "x") }

// CheckFolder refuses a prefix that is neither empty nor a valid key and a slash.
func CheckFolder(prefix string) error {
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		return errNotFolder
	}
	return CheckPrefix(prefix)
}

func rewritten(r rune) bool { return r == '\\' || unicode.IsControl(r) }
