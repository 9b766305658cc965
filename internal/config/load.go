package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// A value is text that the user gave, and where: a flag, a variable or a line.
type value struct {
	text   string
	origin string
}

func (s setting) apply(values []value) error {
	for _, v := range values {
		if secretKey.MatchString(v.text) {
			return fmt.Errorf("%s: %w", v.origin, errSecretKey)
		}
		if err := s.set(strings.TrimSpace(v.text)); err != nil {
			return fmt.Errorf("%s: %w", v.origin, err)
		}
	}
	return nil
}

// Load reads the flags, the environment and the files afresh, so calling it
// again is a reload; it never changes an earlier result. Every error is the
// user's to mend.
func (b *Binding) Load() (*Settings, error) {
	s, err := b.load()
	return s, withoutSecretKeys(err)
}

func (b *Binding) load() (*Settings, error) {
	s := &Settings{origins: map[Key]string{}}
	if given := b.given(keyConfig, nil); given != nil {
		s.File = expandHome(strings.TrimSpace(given[0].text))
	}
	file, err := readFile(s.File)
	if err != nil {
		return nil, err
	}
	s.rules, s.NotTaken = file.rules, b.notTaken(file.values)
	if err := b.fill(s, file.values); err != nil {
		return nil, err
	}
	if err := s.readClientConfig(); err != nil {
		return nil, err
	}
	if err := b.readIdentityFiles(s); err != nil {
		return nil, err
	}
	if b.serve {
		err = b.fillForServe(s, file.values)
	} else {
		err = b.fillFromBrokerConfig(s)
	}
	if err != nil {
		return nil, err
	}
	if err := b.checkRequired(s); err != nil {
		return nil, err
	}
	if err := s.checkRetentionBytes(); err != nil {
		return nil, err
	}
	if err := s.checkLocalRetention(); err != nil {
		return nil, err
	}
	return s, nil
}

func (b *Binding) fill(s *Settings, file map[Key][]value) error {
	var errs []error
	for _, declared := range declare(s) {
		key := declared.key
		if !b.takes(key) {
			continue
		}
		values := b.given(key, file)
		if i := slices.IndexFunc(values, value.hasText); i >= 0 {
			s.origins[key] = values[i].origin
		}
		if defaultText := b.flags[key].defaultText; values == nil && defaultText != "" {
			values = []value{{defaultText, "the default of --" + key.Flag()}}
		}
		errs = append(errs, declared.apply(values))
	}
	return errors.Join(errs...)
}

func (v value) hasText() bool { return strings.TrimSpace(v.text) != "" }

// given returns a setting's values from the strongest source that has any.
func (b *Binding) given(key Key, file map[Key][]value) []value {
	var values []value
	for _, text := range b.flags[key].texts {
		values = append(values, value{text, "--" + key.Flag()})
	}
	if values != nil {
		return values
	}
	// Templates leave unused variables empty, so those count as unset, except
	// where being empty has a meaning, or would leave records in the clear.
	text, ok := os.LookupEnv(key.Variable())
	if v := (value{text, key.Variable()}); v.hasText() || ok && (key == KeyHTTP || key == KeyEncryptTo) {
		return []value{v}
	}
	return file[key]
}

func (b *Binding) checkRequired(s *Settings) error {
	var errs []error
	for _, key := range b.required {
		if b.takes(key) && !b.hasValue(s, key) {
			errs = append(errs, b.missing(key))
		}
	}
	return errors.Join(errs...)
}

func (b *Binding) hasValue(s *Settings, key Key) bool {
	switch key {
	case KeyLogDir:
		return len(s.LogDirs) > 0
	case KeyBrokers:
		return len(s.Brokers) > 0
	default:
		return s.IsSet(key) || b.flags[key].defaultText != ""
	}
}

func (b *Binding) missing(key Key) error {
	flag := b.flags[key]
	message := fmt.Sprintf("--%s %s is required (%s); %s or %q in the --config file also sets it",
		key.Flag(), flag.arg, flag.usage, key.Variable(), key)
	if (key == KeyLogDir || key == KeyBrokers) && b.takes(KeyBrokerConfig) {
		message += ", and --broker-config can take it from server.properties"
	}
	return errors.New(message)
}
