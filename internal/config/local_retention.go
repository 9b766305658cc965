package config

import (
	"cmp"
	"fmt"
	"time"
)

// LocalRetention is what of a topic stays on the brokers once it is archived. A zero limit is none.
type LocalRetention struct {
	Age   time.Duration
	Bytes int64
	// Compacted applies the limits even if the topic's cleanup.policy is compact,delete.
	Compacted bool
}

func (r rule) setsLocalLimit() bool {
	return r.values.LocalRetention > 0 || r.values.LocalRetentionBytes != Unlimited
}

// asksForOffloading reports whether the rule overrides the default for topics that the relay leaves to the brokers.
func (r rule) asksForOffloading() bool { return r.setsLocalLimit() || r.read != nil && *r.read }

// localRetention takes each limit from the rule, or else from the top level, as Kafka does from a topic and its broker.
func (s *Settings) localRetention(r rule) LocalRetention {
	local := LocalRetention{Age: s.LocalRetention, Bytes: s.LocalRetentionBytes}
	turnedOff := r.values.IsSet(KeyLocalRetention) && r.values.LocalRetention == 0
	unread := r.read != nil && !*r.read && !r.setsLocalLimit()
	if turnedOff || unread || !r.upload {
		local = LocalRetention{}
	}
	local.Age = cmp.Or(r.values.LocalRetention, local.Age)
	if r.values.IsSet(KeyLocalRetentionBytes) {
		local.Bytes = r.values.LocalRetentionBytes
	}
	local.Compacted = local != LocalRetention{} && r.asksForOffloading()
	return local
}

func (s *Settings) checkLocalRetention() error {
	for _, r := range append([]rule{{upload: true}}, s.rules...) {
		if err := s.checkLocalRetentionOf(r); err != nil {
			return err
		}
	}
	return nil
}

// checkLocalRetentionOf passes an unset retention: the command does not take one.
func (s *Settings) checkLocalRetentionOf(r rule) error {
	t := s.applyRule(r)
	origin := func(key Key) string { return cmp.Or(r.values.origins[key], s.origins[key]) }
	limit := origin(KeyLocalRetention)
	if t.Local.Age == 0 {
		limit = origin(KeyLocalRetentionBytes)
	}
	otherwise := ""
	if r.match != "" {
		otherwise = fmt.Sprintf(", or set local_retention: off in the rule for %q", r.match)
	}
	switch {
	case t.Local == LocalRetention{}:
	case !t.Upload:
		return fmt.Errorf("%s: the rule has upload: false, and only archived records are deleted from the brokers; "+
			"remove one of the two", limit)
	case t.Retention.Kind == RetainTopic:
		return fmt.Errorf("%s: the retention is topic (%s), so the archive would delete whatever leaves the brokers; "+
			"make the retention a duration or forever%s", limit, origin(KeyRetention), otherwise)
	case t.Retention.Kind == RetainDuration && t.Local.Age >= t.Retention.Age:
		return fmt.Errorf("%s: it must be shorter than the archive's retention (%s); change one of the two%s",
			origin(KeyLocalRetention), origin(KeyRetention), otherwise)
	case t.RetentionBytes != Unlimited && t.Local.Bytes >= t.RetentionBytes:
		return fmt.Errorf("%s: it must be smaller than the archive's retention_bytes (%s); change one of the two%s",
			origin(KeyLocalRetentionBytes), origin(KeyRetentionBytes), otherwise)
	}
	return nil
}
