package sasl

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

var (
	lineEnd  = regexp.MustCompile(`\r\n|\r|\n`)
	userName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@/+-]*$`)
	// ambiguousPassword matches a password in quotes, or with what may be a comment after it.
	ambiguousPassword = regexp.MustCompile(`^["'“‘].*["'”’]$|[\s\pZ]#`)
	// unusualSpace matches the spaces that are not the space bar's.
	unusualSpace = regexp.MustCompile(`[^\PZ ]`)
)

// Load reads a file with a line "name=password" or "name:password" for each
// user. Its errors name the line and never quote it, since it has a password.
func Load(path string) (*Users, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the users: %w", err)
	}
	passwords, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return newUsers(passwords)
}

func parse(data []byte) (map[string]string, error) {
	data, _, err := transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	passwords := map[string]string{}
	for i, line := range lineEnd.Split(string(data), -1) {
		line = trim(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, password, err := parseLine(line)
		if err == nil && passwords[name] != "" {
			err = fmt.Errorf("names user %q again", name)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d %w", i+1, err)
		}
		passwords[name] = password
	}
	if len(passwords) == 0 {
		return nil, errors.New("has no users; write a line name=password for each")
	}
	return passwords, nil
}

func parseLine(line string) (name, password string, _ error) {
	i := strings.IndexAny(line, "=:")
	if i >= 0 {
		name, password = trim(line[:i]), trim(line[i+1:])
	}
	switch {
	case strings.ContainsFunc(line, func(r rune) bool { return r == utf8.RuneError || r != '\t' && unicode.IsControl(r) }):
		return "", "", errors.New("is not text in UTF-8; save the file in that encoding")
	case name == "" || password == "":
		return "", "", errors.New("is not name=password")
	case !userName.MatchString(name):
		return "", "", errors.New("has a name with more than letters, digits and _ . @ / + -")
	case ambiguousPassword.MatchString(password):
		return "", "", errors.New("has quotes or a comment around its password; write the password alone")
	case unusualSpace.MatchString(password) || !norm.NFC.IsNormalString(password):
		return "", "", errors.New("has a no-break space or a detached accent in its password, " +
			"which clients would not send; type it again")
	}
	return name, password, nil
}

// trim also drops the invisible marks that joining or pasting files leaves.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}
