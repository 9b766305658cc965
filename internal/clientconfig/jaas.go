package clientconfig

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// login is the one entry of sasl.jaas.config: MODULE FLAG NAME=VALUE ... ;
type login struct {
	module  string
	options map[string]string
}

// A token is a word, the text between quotes, or a sign: = or ;
type token struct {
	text string
	sign bool
}

var (
	// jaasToken follows Java's StreamTokenizer, but lets a bare word hold more.
	jaasToken  = regexp.MustCompile(`^(?s:(\s+|//[^\n]*|/\*.*?\*/)|([=;])|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|([^\s=;"']+))`)
	jaasEscape = regexp.MustCompile(`(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS quotes nothing in its errors, since any token may be part of a password.
func parseJAAS(text string) (login, error) {
	tokens, err := tokenize(text)
	if err != nil {
		return login{}, err
	}
	end := slices.Index(tokens, token{";", true})
	switch {
	case end < 0:
		return login{}, errors.New("does not end with a semicolon; if it goes on over several lines, " +
			"end each but the last with a backslash")
	case end < len(tokens)-1:
		return login{}, errors.New("goes on after its semicolon; give one login module")
	case end < 2 || tokens[0].sign ||
		!slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(tokens[1].text)):
		return login{}, errors.New(`does not start with a login module and "required"`)
	}
	l := login{module: tokens[0].text, options: map[string]string{}}
	for i, option := range slices.Collect(slices.Chunk(tokens[2:end], 3)) {
		if len(option) < 3 || option[0].sign || option[1] != (token{"=", true}) || option[2].sign {
			return login{}, fmt.Errorf(`option %d is not written as name="value"`, i+1)
		}
		l.options[option[0].text] = option[2].text
	}
	return l, nil
}

func tokenize(text string) (tokens []token, _ error) {
	for text != "" {
		match := jaasToken.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("has a quote that is not closed")
		}
		switch sign, quoted, word := match[2], match[3], match[4]; {
		case sign != "":
			tokens = append(tokens, token{sign, true})
		case quoted != "":
			tokens = append(tokens, token{text: jaasEscape.ReplaceAllStringFunc(quoted[1:len(quoted)-1], unescape)})
		case word != "":
			tokens = append(tokens, token{text: word})
		}
		text = text[len(match[0]):]
	}
	return tokens, nil
}

func unescape(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}
