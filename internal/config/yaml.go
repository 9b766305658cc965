package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// document walks a YAML file by its nodes, because only those have line numbers.
type document struct{ path string }

// A field is a known key and its value.
type field struct {
	key  Key
	node *yaml.Node
}

func (d document) errorf(at *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", d.path, at.Line, fmt.Sprintf(format, args...))
}

// root returns the file's one mapping, or nil if the file is empty.
func (d document) root(text []byte) (*yaml.Node, error) {
	// Text pasted from a web page has no-break spaces, which YAML does not count as spaces.
	text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, d.syntaxError(text, err)
		}
		switch node := doc.Content[0]; {
		case isNull(node):
		case root != nil:
			return nil, d.errorf(node, `a second YAML document starts here; remove the "---" before it`)
		case node.Kind != yaml.MappingNode:
			return nil, d.errorf(node, `expected lines like "retention: 90d"; a server.properties belongs in --broker-config`)
		default:
			root = node
		}
	}
}

const syntaxAdvice = "look for a tab, a key with no space after its colon, a pasted ``` line, " +
	"or a value that starts with * and has no quotes"

// syntaxError adds the line where the parser gives none, as on the first line and
// for a stray *: it is the last of the fewest lines that fail in the same way.
func (d document) syntaxError(text []byte, err error) error {
	lines := bytes.SplitAfter(text, []byte("\n"))
	last := sort.Search(len(lines), func(i int) bool {
		again := yaml.Unmarshal(bytes.Join(lines[:i+1], nil), new(yaml.Node))
		return again != nil && again.Error() == err.Error()
	})
	if last == len(lines) || strings.HasPrefix(err.Error(), "yaml: line ") {
		return fmt.Errorf("%s: %w; %s", d.path, err, syntaxAdvice)
	}
	return fmt.Errorf("%s:%d: %w; %s", d.path, last+1, err, syntaxAdvice)
}

// fields returns a mapping's known keys, and an error for the others.
func (d document) fields(mapping *yaml.Node, known []Key) ([]field, error) {
	var fields []field
	var errs []error
	lines := map[Key]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		name := pair[0]
		key := Key(strings.TrimSpace(resolve(name).Value))
		switch first, seen := lines[key]; {
		case !slices.Contains(known, key):
			errs = append(errs, d.unknownKey(name, key, known))
		case seen:
			errs = append(errs, d.errorf(name, "%s is already set on line %d; remove one of the two", key, first))
		default:
			lines[key] = name.Line
			fields = append(fields, field{key, resolve(pair[1])})
		}
	}
	return fields, joinFirstErrors(errs)
}

func (d document) unknownKey(at *yaml.Node, key Key, known []Key) error {
	inRule := slices.Contains(known, keyMatch)
	_, isSetting := find(declare(&Settings{}), key)
	switch {
	case key == "<<":
		return d.errorf(at, "YAML's merge key << is not supported; write the keys out")
	case inRule && isSetting:
		return d.errorf(at, "%s cannot differ between topics; move it to the top level", key)
	case !inRule && (key == keyMatch || key == keyUpload):
		return d.errorf(at, "%s belongs in a rule under topics; check its indentation", key)
	}
	name := fmt.Sprintf("%.60s", key)
	return d.errorf(at, "unknown key %q; the nearest known key is %q", name, nearest(name, known))
}

func nearest(name string, known []Key) Key {
	name = strings.ToLower(name)
	distance := func(k Key) int { return levenshtein.ComputeDistance(name, string(k)) }
	return slices.MinFunc(known, func(a, b Key) int { return distance(a) - distance(b) })
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}
