package config

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// file is the checked content of the YAML file.
type file struct {
	values map[Key][]value
	rules  []rule
}

func readFile(path string) (file, error) {
	if path == "" {
		return file{}, nil
	}
	text, err := readText(path)
	if err != nil {
		return file{}, fmt.Errorf("reading the --config file: %w", err)
	}
	return document{path}.parse(text)
}

// parse checks every key, whichever command reads the file, so that a file
// which one command accepts holds no surprise for another.
func (d document) parse(text []byte) (file, error) {
	root, err := d.root(text)
	if err != nil || root == nil {
		return file{}, err
	}
	settings := declare(&Settings{})
	fields, err := d.fields(root, append(keysOf(settings), keyTopics))
	errs := []error{err}
	f := file{values: map[Key][]value{}}
	for _, field := range fields {
		switch {
		case field.key == keyTopics:
			f.rules, err = d.rules(field.node)
		case field.key == KeyEncryptTo && field.node.Kind == yaml.SequenceNode && len(field.node.Content) == 0:
			err = fmt.Errorf("%s: %w", d.origin(field.node, field.key), errNoRecipients)
		default:
			f.values[field.key], err = d.apply(settings, field)
		}
		errs = append(errs, err)
	}
	return f, joinFirstErrors(errs)
}

func (d document) rules(list *yaml.Node) ([]rule, error) {
	if isNull(list) {
		return nil, nil
	}
	if list.Kind != yaml.SequenceNode {
		return nil, d.errorf(list, `topics must be a list of rules, each starting like: - match: "orders.*"`)
	}
	rules := make([]rule, len(list.Content))
	for i, node := range list.Content {
		var err error
		if rules[i], err = d.rule(resolve(node)); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

func (d document) rule(node *yaml.Node) (rule, error) {
	if node.Kind != yaml.MappingNode {
		return rule{}, d.errorf(node, `a topic rule must have keys, like {match: "orders.*", retention: 30d}`)
	}
	r := rule{upload: true, values: Settings{origins: map[Key]string{}}}
	settings := r.declare()
	fields, err := d.fields(node, keysOf(settings))
	if err != nil {
		return rule{}, err
	}
	for _, field := range fields {
		if _, err := d.apply(settings, field); err != nil {
			return rule{}, err
		}
		r.values.origins[field.key] = d.origin(field.node, field.key)
	}
	if r.match == "" {
		return rule{}, d.errorf(node, `this topic rule has no match; add one, like match: "orders.*"`)
	}
	return r, nil
}

// apply gives a field's values to its setting, and returns them.
func (d document) apply(settings []setting, f field) ([]value, error) {
	declared, _ := find(settings, f.key)
	nodes := []*yaml.Node{f.node}
	if declared.list && f.node.Kind == yaml.SequenceNode {
		nodes = f.node.Content
	}
	var values []value
	for _, node := range nodes {
		node = resolve(node)
		if node.Kind != yaml.ScalarNode {
			return nil, d.errorf(node, "%s takes %s; put quotes around a value that starts with [ or { or contains \": \"",
				f.key, declared.shape())
		}
		v := value{origin: d.origin(node, f.key)}
		if !isNull(node) {
			v.text = node.Value
		}
		values = append(values, v)
	}
	return values, declared.apply(values)
}

func (d document) origin(node *yaml.Node, key Key) string {
	return fmt.Sprintf("%s:%d: %s", d.path, node.Line, key)
}

func (s setting) shape() string {
	if s.list {
		return "one value or a flat list of values"
	}
	return "one value, not a list or further keys"
}

// joinFirstErrors joins errors, but keeps a wholly wrong file from filling the screen.
func joinFirstErrors(errs []error) error {
	const most = 5
	var kept []error
	for _, err := range errs {
		if err != nil && len(kept) < most {
			kept = append(kept, err)
		}
	}
	return errors.Join(kept...)
}
