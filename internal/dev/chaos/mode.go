package chaos

import (
	"fmt"
	"time"
)

// mode says what keeps Kafka from deleting records that the archive lacks.
type mode string

const (
	// windowed leaves deletion to Kafka's own retention, so the producers hold back for the archive.
	windowed mode = "windowed"
	// offloading gives the topics unlimited retention, and has the agents move the log starts.
	offloading mode = "offloading"
)

const (
	// localRetention and localRetentionBytes are shorter than many transactions, and than most faults.
	localRetention      = 2 * time.Second
	localRetentionBytes = segmentBytes / 2
	// compactedLocalRetention leaves Kafka's cleaner the time to get to some segments first.
	compactedLocalRetention = 8 * time.Second
)

// commonSettings make tails, expiry and sweeps frequent, so that they race with the faults.
const commonSettings = `retention: forever
max_upload_interval: 3s
rescan_interval: 2s
sweep_interval: 15s
retry_start: true
http: 127.0.0.1:0
log_level: debug
log_format: json
`

const windowedSettings = `retention_interval: 2s
topics:
  - {match: "%s", retention: %s}
  - {match: "%s*"}
  - {match: "*", upload: false}
`

// offloadingSettings hold no deleted segment, which could make up for a log start that moved too far.
const offloadingSettings = `retention_interval: 1s
max_held_bytes: 0
local_retention: %[1]s
topics:
  - {match: "%[3]s", local_retention: off, local_retention_bytes: %[2]d}
  - {match: "%[4]s", local_retention: %[5]s}
  - {match: "%[6]s", retention: %[7]s, local_retention_bytes: %[2]d}
  - {match: "%[8]s*"}
  - {match: "*", upload: false}
`

// agentSettings returns the agents' configuration file.
func (m mode) agentSettings(t topics) string {
	if m == windowed {
		return commonSettings + fmt.Sprintf(windowedSettings, t.expiring, archiveRetention, t.prefix)
	}
	return commonSettings + fmt.Sprintf(offloadingSettings, localRetention, localRetentionBytes,
		t.transactional, t.compacted, compactedLocalRetention, t.expiring, archiveRetention, t.prefix)
}
