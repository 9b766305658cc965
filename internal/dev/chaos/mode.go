package chaos

import (
	"fmt"
	"strings"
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

const windowedSettings = "retention_interval: 2s\n"

// offloadingSettings hold no deleted segment, which could make up for a log start that moved too far.
const offloadingSettings = `retention_interval: 1s
max_held_bytes: 0
local_retention: %s
`

// agentSettings returns the agents' configuration file.
func (m mode) agentSettings(t topics, e encodings) string {
	settings := commonSettings + windowedSettings
	limits := map[string]string{t.expiring: fmt.Sprint(", retention: ", archiveRetention)}
	if m == offloading {
		settings = commonSettings + fmt.Sprintf(offloadingSettings, localRetention)
		bySize := fmt.Sprint(", local_retention_bytes: ", localRetentionBytes)
		limits[t.expiring] += bySize
		limits[t.transactional] = ", local_retention: off" + bySize
		limits[t.compacted] = fmt.Sprint(", local_retention: ", compactedLocalRetention)
	}
	var rules strings.Builder
	for _, name := range t.names() {
		fmt.Fprintf(&rules, "  - {match: %q, %s%s}\n", name, e.rule(name), limits[name])
	}
	return settings + "topics:\n" + rules.String() + "  - {match: \"*\", upload: false}\n"
}
