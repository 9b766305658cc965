// Package status is what a running agent reports of itself: as JSON for the
// status command, and as a page for a browser.
package status

import "time"

// Report is an agent's state at one moment. It holds no secret.
type Report struct {
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	Version string    `json:"version"`
	Cluster string    `json:"cluster"`
	Store   string    `json:"store"`
	Ready   bool      `json:"ready"`
	// Problems are those of /healthz.
	Problems []string `json:"problems"`
	// Brokers are the node ids of the log directories that it has found.
	Brokers      []int32 `json:"brokers"`
	HeldBytes    int64   `json:"held_bytes"`
	MaxHeldBytes int64   `json:"max_held_bytes"`
	// BackfillCommand copies the partitions' FetchableOffsets, if they have any.
	BackfillCommand string `json:"backfill_command,omitempty"`
	// Partitions are those that it archives, worst first.
	Partitions []Partition `json:"partitions"`
}

// Partition is one partition that the agent archives. Ends are exclusive.
type Partition struct {
	Topic     string `json:"topic"`
	TopicID   string `json:"topic_id"`
	Partition int32  `json:"partition"`
	Broker    int32  `json:"broker"`

	// ArchiveStart is -1 until the agent has read the partition's manifest.
	ArchiveStart int64 `json:"archive_start"`
	ArchiveEnd   int64 `json:"archive_end"`
	// Gaps are the newest of the archive's gaps, and GapOffsets counts the offsets in all.
	Gaps       [][2]int64 `json:"gaps"`
	GapOffsets int64      `json:"gap_offsets"`
	// FetchableOffsets counts those that the archive lacks and the brokers still serve, but that the agent
	// could not read from disk: history in Kafka's own tiered storage, and gaps from the log start on.
	FetchableOffsets int64 `json:"fetchable_offsets,omitzero"`
	// StableOffset is where readers of committed records stop, if a transaction is open in the archive.
	StableOffset *int64 `json:"stable_offset,omitempty"`
	// Hanging means that this transaction does not end as it should, or that nothing proves its end.
	Hanging bool `json:"hanging,omitzero"`

	LogStart      int64 `json:"log_start"`
	HighWatermark int64 `json:"high_watermark"`

	// BrokerTier and ArchiveTier are nil while the agent has not been able to read them.
	BrokerTier  *Tier `json:"broker_tier,omitempty"`
	ArchiveTier *Tier `json:"archive_tier,omitempty"`

	// LagBytes and LagSeconds are the size and age of what is committed and not archived.
	LagBytes   int64   `json:"lag_bytes"`
	LagSeconds float64 `json:"lag_seconds"`
	// MarginSeconds is how long until Kafka may delete some of that. It is 0 once
	// only the agent holds it, and nil if Kafka's retention threatens nothing.
	MarginSeconds *float64 `json:"margin_seconds"`
	// MarginPaused means that the margin is a delete.retention.ms which has not begun
	// to run, and that the lag has not used half of any other limit.
	MarginPaused bool `json:"margin_paused,omitzero"`
	// OffloadBlockedBytes are past the local retention, and stay on the broker for the
	// cause OffloadBlocked. OffloadReason gives that in words.
	OffloadBlockedBytes int64  `json:"offload_blocked_bytes,omitzero"`
	OffloadBlocked      string `json:"offload_blocked,omitempty"`
	OffloadReason       string `json:"offload_reason,omitempty"`
	// Problem is why the partition cannot be archived now.
	Problem string `json:"problem,omitempty"`
}

// Tier is what a partition has on the broker, or in the archive.
type Tier struct {
	// Bytes is the size of the .log files, or objects.
	Bytes int64 `json:"bytes"`
	// OldestTimestamp is the first record's. NewestTimestamp is the largest: in the archive of all
	// records, and on the broker of the last committed batch. They are nil where there is none.
	// They are Kafka's milliseconds, since a producer can set one that no JSON date could spell.
	OldestTimestamp *int64 `json:"oldest_timestamp,omitempty"`
	NewestTimestamp *int64 `json:"newest_timestamp,omitempty"`
}
