package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// keepCompression is the compression.type that leaves a batch as it was sent.
const keepCompression = "producer"

// A topic's configs can have changed since its records were written, and the source's brokers had defaults of their
// own. So a target can refuse what the archive has. A restore by producing then relaxes the config in question, and
// sets it back when the topic is complete. It waits for the refusal, so that most restores need no AlterConfigs.

// anyTimestamp returns the configs that let a producer keep any timestamp. No release of Kafka knows them all.
func anyTimestamp() map[string]string {
	forever := strconv.FormatInt(math.MaxInt64, 10)
	return map[string]string{
		timestampType: "CreateTime", timestampBefore: forever, timestampAfter: forever, timestampDifference: forever,
	}
}

// differing returns those of wanted that the cluster knows, and that are not in effect.
func differing(wanted, effective map[string]string) map[string]string {
	maps.DeleteFunc(wanted, func(key, value string) bool { return effective[key] == "" || effective[key] == value })
	return wanted
}

// forProducing returns the configs to create the target with, and the plan's Relaxed.
func (c creation) forProducing() (configs, relaxed map[string]string) {
	configs, relaxed = maps.Clone(c.Configs), map[string]string{}
	for key, value := range differing(anyTimestamp(), c.effective()) {
		configs[key], relaxed[key] = value, c.Configs[key]
	}
	return configs, relaxed
}

// refusedBatch is a batch that a broker has answered with an error.
type refusedBatch struct {
	err     error
	records []segment.Record
	// size is that of the batch as it was sent.
	size int
}

// remedy returns the configs with which a topic takes the batch, and why it needs them. why is empty if none would
// help. The cause is sought in the initial configs, since the leader may not have heard of the current ones.
func (r refusedBatch) remedy(initial, current map[string]string) (configs map[string]string, why string) {
	switch {
	case errors.Is(r.err, kerr.MessageTooLarge), errors.Is(r.err, kerr.RecordListTooLarge):
		needed := int64(r.size)
		if initial[compressionType] != keepCompression { // the limits then apply to the broker's own encoding
			total, _ := r.recordSizes()
			needed = segment.HeaderSize + total + total/4
		}
		return raised(current, needed, maxMessageBytes, segmentSize, internalSegmentSize),
			fmt.Sprintf("a batch of %d bytes", r.size)
	case errors.Is(r.err, kerr.InvalidTimestamp):
		return anyTimestamp(), "the records' timestamps"
	case errors.Is(r.err, kerr.InvalidRecord), errors.Is(r.err, kerr.UnknownServerError):
		return r.recordRemedy(initial, current)
	}
	return nil, ""
}

// recordRemedy is for the codes that do not tell their causes apart.
func (r refusedBatch) recordRemedy(initial, current map[string]string) (configs map[string]string, why string) {
	configs = map[string]string{}
	var causes []string
	if _, largest := r.recordSizes(); len(raised(initial, largest, maxDecompressedBytes)) > 0 {
		configs = raised(current, largest, maxDecompressedBytes)
		causes = append(causes, fmt.Sprintf("a record of about %d bytes", largest))
	}
	keyless := slices.ContainsFunc(r.records, func(r segment.Record) bool { return r.Key == nil })
	if keyless && strings.Contains(initial[cleanupPolicy], "compact") {
		configs[cleanupPolicy], configs[retentionTime], configs[retentionBytes] = "delete", unlimited, unlimited
		causes = append(causes, "records without a key, which compaction will remove")
	}
	negative := slices.ContainsFunc(r.records, func(r segment.Record) bool { return r.Time < segment.None })
	if negative && initial[compressionType] != keepCompression {
		configs[compressionType] = keepCompression
		causes = append(causes, "timestamps before 1970, which a broker cannot encode")
	}
	return configs, strings.Join(causes, ", and ")
}

func (r refusedBatch) recordSizes() (total, largest int64) {
	for i := range r.records {
		size := int64(r.records[i].MaxEncodedSize())
		total, largest = total+size, max(largest, size)
	}
	return total, largest
}

// raised returns new values for the limits that are below needed. It at
// least doubles them, so that records of growing sizes cause few changes.
func raised(effective map[string]string, needed int64, keys ...string) map[string]string {
	const highest = math.MaxInt32 - 8 // the longest array of Java's
	configs := map[string]string{}
	for _, key := range keys {
		if limit := intConfig(effective, key); limit >= 0 && limit < needed {
			configs[key] = strconv.FormatInt(min(max(needed, 2*limit), highest), 10)
		}
	}
	return configs
}

// staysRaised has the limits that Kafka also applies to what it has stored, when it replicates or compacts that.
var staysRaised = []string{segmentSize, internalSegmentSize, maxDecompressedBytes}

// relaxer changes one target's configs.
type relaxer struct {
	job   *produceJob
	topic *Topic

	mu sync.Mutex
	// configs has all that are in effect, or will be once every broker has heard.
	configs map[string]string
}

// relax returns the batch's own error unless a config is to blame. Otherwise the error is one to try again after.
func (x *relaxer) relax(ctx context.Context, r refusedBatch) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	wanted, why := r.remedy(x.job.configsOf(x.topic), x.configs)
	if why == "" {
		return r.err
	}
	changes := differing(wanted, x.configs)
	if len(changes) > 0 {
		if err := x.change(ctx, changes); err != nil {
			return backoff.Permanent(fmt.Errorf("the target needs %s for %s, and the restore could not set that: %w; "+
				"allow AlterConfigs on the topic or run this, and then run the restore again:\n  %s",
				formatConfigs(changes), why, err, alterCommand(x.job.toolFlags(), x.topic.Name, changes)))
		}
		x.topic.note("set %s for %s", formatConfigs(changes), why)
	}
	// The leader may not have heard yet. The code is not wrapped, since it would end the tries.
	return fmt.Errorf("the target refuses %s: %s", why, r.err.Error())
}

// change first notes in the plan what to set back, so that a run which is killed leaves that to the next.
func (x *relaxer) change(ctx context.Context, changes map[string]string) error {
	overrides, err := x.job.client.overrides(ctx, x.topic.Name)
	if err != nil {
		return err
	}
	err = x.job.updatePlan(ctx, x.topic, func(p *plan) {
		if p.Relaxed == nil {
			p.Relaxed = map[string]string{}
		}
		for key := range changes {
			if _, noted := p.Relaxed[key]; !noted && !slices.Contains(staysRaised, key) {
				p.Relaxed[key] = overrides[key]
			}
		}
	})
	if err == nil {
		err = x.job.client.alterConfigs(ctx, x.topic.Name, changes)
	}
	if err == nil {
		maps.Copy(x.configs, changes)
	}
	return err
}

// endRelaxation sets back what was relaxed. Without the permission, it leaves that to the user.
func (b *produceJob) endRelaxation(ctx context.Context, t *Topic) error {
	if len(t.plan.Relaxed) == 0 {
		return nil
	}
	keys := strings.Join(slices.Sorted(maps.Keys(t.plan.Relaxed)), ", ")
	err := b.client.alterConfigs(ctx, t.Name, t.plan.Relaxed)
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.PolicyViolation):
		t.note("the restore had to change %s, and may not set that back; run:\n  %s",
			keys, alterCommand(b.toolFlags(), t.Name, t.plan.Relaxed))
	case err != nil:
		return fmt.Errorf("set back %s of topic %s: %w", keys, t.Name, err)
	default:
		t.note("set back %s, which the restore had changed", keys)
	}
	return b.updatePlan(ctx, t, func(p *plan) { p.Relaxed = nil })
}

// checkLimits notes what the manifests show of records that are too large, and whether the restore could help that.
func (b *produceJob) checkLimits(ctx context.Context, t *Topic) error {
	largest, err := b.largestKnownRecord(ctx, t)
	if err != nil {
		return err
	}
	key, configs := maxMessageBytes, b.configsOf(t)
	if segmentBytes(configs) < intConfig(configs, key) {
		key = segmentSize
	}
	limit := lowestConfig(configs, segmentBytes(configs), maxMessageBytes)
	mayAlter := b.client.mayAlterConfigs(ctx, t.Name)
	switch {
	case largest > limit && !mayAlter:
		t.note("has a record of about %d bytes or more, and %s=%d, so its restore will stop there; "+
			"allow AlterConfigs on the topic", largest, key, limit)
	case !mayAlter:
		t.note("a record that the target refuses, such as one over %s=%d, would stop its restore, "+
			"since AlterConfigs is not allowed on the topic", key, limit)
	case largest > limit:
		t.note("has a record of about %d bytes or more, and %s=%d; the restore raises that as needed", largest, key, limit)
	}
	if most := cmp.Or(b.Reader.MaxRecordBytes, segment.DefaultMaxRecordBytes); largest > most {
		t.note("has a record of about %d bytes or more, so its restore will stop there; "+
			"raise --max-record-bytes, which is %d", largest, most)
	}
	return nil
}

// largestKnownRecord returns the highest mean size of an entry's records. Only reading them all would tell more.
func (b *produceJob) largestKnownRecord(ctx context.Context, t *Topic) (largest int64, _ error) {
	for index, x := range t.plan.Partitions {
		_, entries, err := b.reader.Served(ctx, t.Source.Partition(int32(index)))
		if err != nil {
			return 0, err
		}
		for _, e := range entries {
			if e.Kind == manifest.Data && e.Records > 0 && e.Shown.Intersect(x.Range).Len() == e.Len() {
				largest = max(largest, e.Log.Size/(e.Records+e.Erased))
			}
		}
	}
	return largest, nil
}

func formatConfigs(configs map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		pairs = append(pairs, key+"="+configs[key])
	}
	return strings.Join(pairs, ", ")
}
