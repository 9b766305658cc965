package config

import (
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/entry"
)

// Topic is the settings that apply to one topic.
type Topic struct {
	Upload            bool
	Retention         Retention
	RetentionBytes    int64 // Unlimited, or a size for each partition
	MaxUploadInterval time.Duration
	OnTopicDelete     OnTopicDelete
	DeleteGrace       time.Duration
	// RetentionFromRule is true if the matching rule itself set a retention.
	// A compact-only topic expires only then.
	RetentionFromRule bool
	// Read is whether the relay serves the topic's archive. It is nil unless the rule says.
	Read *bool
	// Local is what stays on the brokers. It is zero if the agent deletes nothing there.
	Local    LocalRetention
	Encoding entry.Encoding
	MergeOff bool
}

// A rule is one item of the file's topics list.
type rule struct {
	match  Glob
	upload bool
	read   *bool
	values Settings
}

func (r *rule) declare() []setting {
	settings := []setting{
		{key: keyMatch, set: setter(&r.match, ParseGlob)},
		{key: keyUpload, set: setter(&r.upload, parseBool)},
		{key: keyRead, set: setter(&r.read, parseRead)},
	}
	for _, s := range declare(&r.values) {
		switch s.key {
		case KeyRetention, KeyRetentionBytes, KeyMaxUploadInterval, KeyOnTopicDelete, KeyDeleteGrace,
			KeyLocalRetention, KeyLocalRetentionBytes, KeyCompression, KeyEncryptTo, KeyMerge:
			settings = append(settings, s)
		}
	}
	return settings
}

func parseRead(text string) (*bool, error) {
	read, err := parseBool(text)
	return &read, err
}

// Topic resolves the settings of the named topic: the first rule that matches
// it, and the top-level settings for what that rule leaves out.
func (s *Settings) Topic(name string) Topic {
	r := s.ruleFor(name)
	t := s.applyRule(r)
	if cluster.IsStreamsTopic(name) && !r.asksForOffloading() {
		t.Local = LocalRetention{}
	}
	return t
}

func (s *Settings) ruleFor(name string) rule {
	internal := cluster.IsInternalTopic(name)
	for _, r := range s.rules {
		if string(r.match) == name || !internal && r.match.Match(name) {
			return r
		}
	}
	return rule{upload: !internal}
}

func (s *Settings) applyRule(r rule) Topic {
	from := func(key Key) *Settings {
		if r.values.IsSet(key) {
			return &r.values
		}
		return s
	}
	t := Topic{
		Upload:            r.upload,
		Read:              r.read,
		Retention:         from(KeyRetention).Retention,
		RetentionBytes:    from(KeyRetentionBytes).RetentionBytes,
		MaxUploadInterval: from(KeyMaxUploadInterval).MaxUploadInterval,
		OnTopicDelete:     from(KeyOnTopicDelete).OnTopicDelete,
		DeleteGrace:       from(KeyDeleteGrace).DeleteGrace,
		RetentionFromRule: r.values.IsSet(KeyRetention),
		MergeOff:          from(KeyMerge).MergeOff,
		Local:             s.localRetention(r),
		Encoding: entry.Encoding{
			Compress: from(KeyCompression).Compression == CompressionZstd, EncryptTo: from(KeyEncryptTo).EncryptTo,
		},
	}
	if t.RetentionFromRule {
		// The top-level size would quietly cut short the retention that the rule asks for.
		t.RetentionBytes = r.values.RetentionBytes
	}
	if t.OnTopicDelete == "" {
		t.OnTopicDelete = Delete
		if t.Retention.Kind == RetainForever {
			t.OnTopicDelete = Keep
		}
	}
	return t
}

func (s *Settings) checkRetentionBytes() error {
	if err := s.applyRule(rule{}).checkRetentionBytes(s); err != nil {
		return err
	}
	for _, r := range s.rules {
		if err := s.applyRule(r).checkRetentionBytes(&r.values); err != nil {
			return err
		}
	}
	return nil
}

// checkRetentionBytes passes an unset retention: the command does not take one.
func (t Topic) checkRetentionBytes(source *Settings) error {
	if t.RetentionBytes == Unlimited || t.Retention.Kind == RetainDuration || t.Retention.Kind == "" {
		return nil
	}
	return fmt.Errorf("%s: a size needs a retention that is a duration, not %q; set one such as 90d, or remove the size",
		source.origins[KeyRetentionBytes], t.Retention.Kind)
}
