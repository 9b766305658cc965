package config

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// Binding is the settings of one command.
type Binding struct {
	set      *pflag.FlagSet
	keys     []Key
	flags    map[Key]*flagValue
	required []Key
	serve    bool
}

// Bind declares --config and the flags of the given settings. Like pflag
// itself, it and its methods panic on a mistake in the declaration.
func Bind(set *pflag.FlagSet, keys ...Key) *Binding {
	b := &Binding{set: set, keys: keys, flags: map[Key]*flagValue{}}
	b.addFlag(setting{key: keyConfig, arg: "FILE", usage: "a YAML file of settings"})
	settings := declare(&Settings{})
	for _, key := range keys {
		declared, ok := find(settings, key)
		if !ok {
			panic(fmt.Sprintf("config: no setting is called %q", key))
		}
		b.addFlag(declared)
	}
	return b
}

// Require makes Load fail when one of the settings has no value.
func (b *Binding) Require(keys ...Key) *Binding {
	for _, key := range keys {
		b.mustTake(key)
	}
	b.required = append(b.required, keys...)
	return b
}

// Default gives a setting another default for this command, written as a user would.
func (b *Binding) Default(key Key, text string) *Binding {
	b.mustTake(key)
	b.flags[key].defaultText = text
	b.set.Lookup(key.Flag()).DefValue = text
	return b
}

// Ignore leaves a setting unread, for a run whose other flags give it no use.
func (b *Binding) Ignore(key Key) {
	b.mustTake(key)
	delete(b.flags, key)
}

func (b *Binding) takes(key Key) bool { return b.flags[key] != nil }

func (b *Binding) mustTake(key Key) {
	if !b.takes(key) {
		panic(fmt.Sprintf("config: %q was not passed to Bind", key))
	}
}

func (b *Binding) addFlag(s setting) {
	b.flags[s.key] = &flagValue{setting: s}
	flag := b.set.VarPF(b.flags[s.key], s.key.Flag(), "", s.usage)
	if s.arg == "" {
		flag.NoOptDefVal = "true"
	}
}

// flagValue only collects text. Load parses it, so that a value gets the same
// checks and messages wherever it came from.
type flagValue struct {
	setting
	texts []string
}

func (f *flagValue) Set(text string) error {
	if !f.list {
		f.texts = nil
	}
	f.texts = append(f.texts, text)
	return nil
}

// Accumulates reports whether a second value adds to the first.
func (f *flagValue) Accumulates() bool { return f.list }

func (f *flagValue) String() string {
	if f.texts == nil {
		return f.defaultText
	}
	return strings.Join(f.texts, ",")
}

func (f *flagValue) Type() string {
	if f.arg == "" {
		return "bool"
	}
	return f.arg
}
