package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// leadingKey is how a properties line starts, and also an error about one.
var leadingKey = regexp.MustCompile(`^[\w.-]*`)

// withPosition puts the file, and the line where there is one, before each error about a properties file.
func withPosition(path string, text []byte, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok { // only a join at the top is split
		var errs []error
		for _, err := range joined.Unwrap() {
			errs = append(errs, withPosition(path, text, err))
		}
		return errors.Join(errs...)
	}
	if line := lineOf(string(text), leadingKey.FindString(err.Error())); line > 0 {
		return fmt.Errorf("%s:%d: %w", path, line, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// lineOf returns the last line that sets a key, which is the one that counts, or 0.
func lineOf(text, key string) (found int) {
	continued := false
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimLeft(line, " \t\f")
		if !continued && key != "" && leadingKey.FindString(line) == key {
			found = i + 1
		}
		comment := !continued && strings.IndexAny(line, "#!") == 0
		backslashes := len(line) - len(strings.TrimRight(line, `\`))
		continued = !comment && backslashes%2 == 1
	}
	return found
}
