package erase

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sediment-kafka/sediment/internal/erasure"
)

// A key is personal data, so no error here quotes one.

// maxLineBytes stops a path that names a segment or a device by mistake.
const maxLineBytes = 256 << 10

// KeyEncoding says how keys, and the values of headers, are written.
type KeyEncoding string

// The encodings.
const (
	Text   KeyEncoding = "text"
	Base64 KeyEncoding = "base64"
)

// Decode returns the bytes that a text stands for. It refuses none at all, which is what a script's unset variable gives.
func (e KeyEncoding) Decode(text string) (key []byte, err error) {
	key = []byte(text)
	if e == Base64 {
		text = strings.TrimRight(strings.TrimSpace(text), "=")
		alphabet := base64.RawStdEncoding
		if strings.ContainsAny(text, "-_") {
			alphabet = base64.RawURLEncoding
		}
		if key, err = alphabet.Strict().DecodeString(text); err != nil {
			return nil, errors.New("it is not base64")
		}
	}
	if len(key) == 0 {
		return nil, errors.New("it is empty")
	}
	return key, nil
}

// ReadKeys returns the digests of the keys in a text file, which has one a line.
func ReadKeys(file io.Reader, encoding KeyEncoding, salt erasure.Salt) (digests []erasure.Digest, _ error) {
	lines := bufio.NewScanner(transform.NewReader(file, textunicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	lines.Split(splitLines)
	number := 1
	for ; lines.Scan(); number++ {
		if encoding != Base64 && isVisibleASCII(lines.Bytes()) { // Most keys are, and need no further check.
			digests = append(digests, salt.Key(lines.Bytes()))
			continue
		}
		line := strings.TrimPrefix(lines.Text(), "\uFEFF") // files that were joined have a mark each
		if strings.TrimSpace(line) == "" {
			continue
		}
		key, err := encoding.Decode(line)
		if err == nil && encoding != Base64 {
			err = checkPlain(line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		digests = append(digests, salt.Key(key))
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: it is too long for a key", number)
	case err != nil:
		return nil, err
	case len(digests) == 0:
		return nil, errors.New("it has no keys")
	}
	return digests, nil
}

func isVisibleASCII(line []byte) bool {
	return len(line) > 0 && !slices.ContainsFunc(line, func(b byte) bool { return b <= ' ' || b > '~' })
}

// splitLines ends a line at LF, at CRLF, and at CR alone, which spreadsheets on a Mac write.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	switch i := bytes.IndexAny(data, "\r\n"); {
	case i < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case i < 0, data[i] == '\r' && i+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	default:
		return i + 1, data[:i], nil
	}
}

// checkPlain refuses a line that may not be the key which it looks like. To guess would miss a key, or erase another.
func checkPlain(line string) error {
	const otherwise = "; if the key really is so, write the file in base64 and use --key-encoding base64"
	invisible := func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }
	switch {
	case strings.ContainsRune(line, utf8.RuneError), strings.ContainsRune(line, 0):
		return errors.New("it is not UTF-8 text, so save the file as that" + otherwise)
	case strings.TrimFunc(line, invisible) != line:
		return errors.New("it starts or ends with a space or an invisible character, so remove that" + otherwise)
	case strings.ContainsFunc(line, unicode.IsControl):
		return errors.New("it has a tab or a control character, so write one key a line and nothing else" + otherwise)
	}
	return nil
}
