package keys

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxIdentityFile = 1 << 20
	byteOrderMark   = "\ufeff"
)

// secretKey finds a key that was given in place of its file's path. A file may well be called age-secret-key-1.txt.
var secretKey = regexp.MustCompile(`(?i)AGE-(SECRET-KEY|PLUGIN)-([A-Z0-9]+-)*1[A-Z0-9]{16}|PRIVATE KEY-----`)

// readIdentities leaves it to its caller to name the path.
func readIdentities(path string) (identities []age.Identity, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		identities, err = parseIdentities(file)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return identities, err
}

// parseIdentities takes what age-keygen writes, also after an editor or a Windows shell has had it.
func parseIdentities(file io.Reader) (identities []age.Identity, _ error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxIdentityFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxIdentityFile {
		return nil, errors.New("it is larger than 1 MiB")
	}
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(strings.TrimPrefix(line, byteOrderMark), "#") // joined files have several marks
		line = strings.ToUpper(strings.TrimSpace(line))
		if line == "" {
			continue
		}
		parsed, err := age.ParseIdentities(strings.NewReader(line))
		if err != nil { // its error can quote a part of the key
			return nil, fmt.Errorf("line %d %s", i+1, describeNonIdentity(line))
		}
		identities = append(identities, parsed...)
	}
	if len(identities) == 0 {
		return nil, errors.New("it has no key")
	}
	return identities, nil
}

// describeNonIdentity says what an upper-case line is instead, and quotes none of it.
func describeNonIdentity(line string) string {
	switch {
	case strings.HasPrefix(line, secretPrefix):
		return "is an age secret key that is cut short or has a typing error"
	case strings.HasPrefix(line, "AGE1"), strings.HasPrefix(line, "PUBLIC KEY:"):
		return "is a public key; reading takes the secret key (" + secretPrefix + "...), which age-keygen wrote with it"
	case strings.HasPrefix(line, "AGE-ENCRYPTION.ORG/"), strings.Contains(line, "BEGIN AGE ENCRYPTED FILE"):
		return "starts a file that is itself encrypted, as with a passphrase; give what 'age -d' makes of it"
	case strings.HasPrefix(line, "AGE-PLUGIN-"):
		return "is the identity of an age plugin, and Sediment runs no plugins"
	case strings.HasPrefix(line, "SSH-"), strings.HasPrefix(line, "ECDSA-"), strings.HasPrefix(line, "-----BEGIN"):
		return "starts an SSH or PEM key; Sediment takes only the keys that age-keygen makes"
	}
	return "is not an age secret key (" + secretPrefix + "...), as age-keygen writes it"
}
