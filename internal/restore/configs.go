package restore

import (
	"maps"
	"math"
	"strconv"
	"strings"
)

const (
	retentionTime   = "retention.ms"
	retentionBytes  = "retention.bytes"
	cleanupPolicy   = "cleanup.policy"
	timestampType   = "message.timestamp.type"
	maxMessageBytes = "max.message.bytes"
	minInSync       = "min.insync.replicas"
	unlimited       = "-1"
)

// Configs returns those to create the target with: the source's, with unlimited
// retention, since old records would expire within minutes.
func (t *Topic) Configs() map[string]string {
	configs := map[string]string{}
	maps.Copy(configs, t.Source.Configs)
	// These name the source's brokers, or need its plug-ins.
	maps.DeleteFunc(configs, func(key, _ string) bool {
		return strings.HasSuffix(key, ".throttled.replicas") || strings.HasPrefix(key, "remote.") ||
			strings.HasPrefix(key, "local.retention.")
	})
	if t.Source.CleanupPolicy != "" {
		configs[cleanupPolicy] = t.Source.CleanupPolicy
	}
	configs[retentionTime], configs[retentionBytes] = unlimited, unlimited
	return configs
}

// producingConfigs returns what lets a producer keep any timestamp. No release of Kafka knows them all.
func producingConfigs() map[string]string {
	forever := strconv.FormatInt(math.MaxInt64, 10)
	return map[string]string{
		timestampType:                         "CreateTime",
		"message.timestamp.before.max.ms":     forever,
		"message.timestamp.after.max.ms":      forever,
		"message.timestamp.difference.max.ms": forever,
	}
}

// expires reports whether a topic with these configs in effect drops old records.
func expires(configs map[string]string) bool {
	return strings.Contains(configs[cleanupPolicy], "delete") &&
		(configs[retentionTime] != unlimited || configs[retentionBytes] != unlimited)
}

// segmentBytes returns the size at which a topic's segments roll.
func segmentBytes(configs map[string]string) int64 {
	const kafkaDefault = 1 << 30
	return lowestConfig(configs, kafkaDefault, "segment.bytes", "internal.segment.bytes")
}

// lowestConfig returns the lowest of limit and these configs' positive values.
func lowestConfig(configs map[string]string, limit int64, keys ...string) int64 {
	for _, key := range keys {
		if n, err := strconv.ParseInt(configs[key], 10, 64); err == nil && n > 0 {
			limit = min(limit, n)
		}
	}
	return limit
}
