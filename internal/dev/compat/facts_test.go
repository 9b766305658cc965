package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// facts are lines that each say one thing about the product. As each stands
// alone, whatever is added to the product only adds lines.
type facts map[string]bool

func parseFacts(text string) facts {
	f := facts{}
	for line := range strings.Lines(text) {
		f[strings.TrimSpace(line)] = true
	}
	return f
}

func (f facts) add(words ...string) { f[strings.Join(words, " ")] = true }

func (f facts) without(other facts) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(line string) bool { return other[line] })
}

func (f facts) String() string { return strings.Join(slices.Sorted(maps.Keys(f)), "\n") + "\n" }

// walkJSON visits every value in a document with its path, its type and its
// content. An array's content is its length, and an object has none.
func walkJSON(t *testing.T, path string, value json.RawMessage, visit func(path, kind, content string)) {
	t.Helper()
	switch value[0] {
	case '{':
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(value, &fields))
		for name, field := range fields {
			walkJSON(t, path+"."+name, field, visit)
		}
	case '[':
		var items []json.RawMessage
		require.NoError(t, json.Unmarshal(value, &items))
		visit(path, "array", fmt.Sprint(len(items), " items"))
		for i, item := range items {
			walkJSON(t, fmt.Sprintf("%s[%d]", path, i), item, visit)
		}
	case '"':
		visit(path, "string", string(value))
	case 't', 'f':
		visit(path, "boolean", string(value))
	case 'n':
		visit(path, "null", string(value))
	default:
		visit(path, "number", string(value))
	}
}

func decodeLines[T any](t *testing.T, lines string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(lines) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

var arrayIndex = regexp.MustCompile(`\[\d+\]`)

// addFields adds the name and type of each field in some lines of JSON.
func (f facts) addFields(t *testing.T, source, lines string) {
	t.Helper()
	require.NotEmpty(t, lines, "%s printed nothing", source)
	for _, line := range decodeLines[json.RawMessage](t, lines) {
		walkJSON(t, "", line, func(path, kind, _ string) {
			if kind != "null" { // a later release may know more
				f.add(source+":", arrayIndex.ReplaceAllString(path, "[]"), kind)
			}
		})
	}
}

// valueFacts says what each field of each line of JSON holds.
func valueFacts(t *testing.T, lines string) facts {
	t.Helper()
	f := facts{}
	for i, line := range decodeLines[json.RawMessage](t, lines) {
		walkJSON(t, "", line, func(path, _, content string) { f.add(fmt.Sprintf("line %d:", i+1), path, content) })
	}
	return f
}

func TestOnlyAdditionsToJSONPass(t *testing.T) {
	const released = `{"a":1,"b":[{"c":"x"}]}`
	for today, lost := range map[string][]string{
		`{"new":true,"b":[{"c":"x","d":2}],"a":1}`: {},
		`{"a":1,"b":[{"renamed":"x"}]}`:            {"ls: .b[].c string"},
		`{"a":"1","b":[{"c":"x"}]}`:                {"ls: .a number"},
	} {
		before, after := facts{}, facts{}
		before.addFields(t, "ls", released)
		after.addFields(t, "ls", today)
		require.Equal(t, lost, before.without(after), today)
		require.Len(t, valueFacts(t, released).without(valueFacts(t, today)), len(lost), today)
	}
}
