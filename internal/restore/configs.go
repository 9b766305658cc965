package restore

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	retentionTime        = "retention.ms"
	retentionBytes       = "retention.bytes"
	cleanupPolicy        = "cleanup.policy"
	timestampType        = "message.timestamp.type"
	maxMessageBytes      = "max.message.bytes"
	minInSync            = "min.insync.replicas"
	timestampBefore      = "message.timestamp.before.max.ms"
	timestampAfter       = "message.timestamp.after.max.ms"
	timestampDifference  = "message.timestamp.difference.max.ms"
	compressionType      = "compression.type"
	segmentSize          = "segment.bytes"
	internalSegmentSize  = "internal.segment.bytes"
	maxDecompressedBytes = "max.decompressed.message.bytes"
	maxRequestBytes      = "socket.request.max.bytes"
	unlimited            = "-1"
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

// portableConfigs are the topic configs of Kafka 4. A target is seldom older
// than its source, and Kafka 3 knows those of them that a source of Kafka 3 can have.
var portableConfigs = []string{
	cleanupPolicy, compressionType, "compression.gzip.level", "compression.lz4.level", "compression.zstd.level",
	"delete.retention.ms", "errors.deadletterqueue.group.enable", "file.delete.delay.ms", "flush.messages", "flush.ms",
	"index.interval.bytes", internalSegmentSize, "max.compaction.lag.ms", maxDecompressedBytes, maxMessageBytes,
	timestampAfter, timestampBefore, timestampType,
	"min.cleanable.dirty.ratio", "min.compaction.lag.ms", minInSync, "preallocate", retentionBytes, retentionTime,
	segmentSize, "segment.index.bytes", "segment.jitter.ms", "segment.ms", "unclean.leader.election.enable",
}

// minSegmentBytes is the lowest segment.bytes that Kafka 4 takes.
const minSegmentBytes = 1 << 20

// PortableConfigs is [Topic.Configs] for where no broker can be asked: those
// that any release of Kafka takes. notes say how they differ from the source's.
func (t *Topic) PortableConfigs() (configs map[string]string, notes []string) {
	configs = t.Configs()
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		switch value := configs[key]; {
		case !slices.Contains(portableConfigs, key):
			delete(configs, key)
			notes = append(notes, fmt.Sprintf("left out %s=%s, which Apache Kafka 4 may not know", key, value))
		case key == segmentSize && intConfig(configs, key) < minSegmentBytes:
			configs[key] = strconv.Itoa(minSegmentBytes)
			notes = append(notes, fmt.Sprintf("raised %s from %s, which Kafka 4 refuses", key, value))
		}
	}
	return configs, notes
}

// expires reports whether a topic with these configs in effect drops old records.
func expires(configs map[string]string) bool {
	return strings.Contains(configs[cleanupPolicy], "delete") &&
		(configs[retentionTime] != unlimited || configs[retentionBytes] != unlimited)
}

// segmentBytes returns the size at which a topic's segments roll.
func segmentBytes(configs map[string]string) int64 {
	const kafkaDefault = 1 << 30
	return lowestConfig(configs, kafkaDefault, segmentSize, internalSegmentSize)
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
