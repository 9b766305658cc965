// Package doctor tries what an agent will need of its machine, its brokers and
// its store, and says how to mend what fails. It writes only probes, which it
// removes, and is safe beside a running agent.
package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

// Options are an agent's settings.
type Options struct {
	LogDirs  []string
	StateDir string
	Brokers  *cluster.Client
	// Upload says whether the rules archive a topic.
	Upload                   func(topic string) bool
	HasRetention, SaveGroups bool
	// Offload returns a topic's local retention, which is zero if it has none.
	Offload           func(topic string) offload.Retention
	MaxUploadInterval func(topic string) time.Duration
	// Read returns whether the relay serves a topic's archive. That is nil unless the rule says.
	Read func(topic string) *bool
	// Encoding returns a topic's, and Encodings has all that it can return for one that is uploaded.
	Encoding  func(topic string) entry.Encoding
	Encodings []entry.Encoding

	// OpenStore must create nothing. StoreName is for showing, and StoreDir is set if the store is a directory.
	OpenStore           func(context.Context) (store.Store, error)
	StoreName, StoreDir string
	CreateBucket        bool
	// Claim is without its ClusterID, which the brokers give.
	Claim manifest.Claim

	Now func() time.Time
	// Sysctl is /proc/sys.
	Sysctl fs.FS
}

// Result is how a check came out.
type Result string

// The results. An agent runs despite a warning. A check is skipped if it needs one that did not pass.
const (
	OK      Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
	Skipped Result = "skipped"
)

// Finding is the outcome of a check. A warning or a failure has a Fix.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitzero"`
}

func ok(format string, args ...any) Finding {
	return Finding{Result: OK, Detail: fmt.Sprintf(format, args...)}
}
func warning(detail, fix string) Finding { return Finding{Result: Warning, Detail: detail, Fix: fix} }
func failed(detail, fix string) Finding  { return Finding{Result: Failed, Detail: detail, Fix: fix} }
func skipped(needs string) Finding       { return Finding{Result: Skipped, Detail: "needs " + needs} }

// checker is what earlier checks have learnt for later ones.
type checker struct {
	Options
	// metadata is nil unless the brokers answered, and store unless it opened.
	metadata *cluster.Metadata
	store    store.Store
	// archive is nil unless it was found, and newArchive means that there is none yet.
	archive    *manifest.Archive
	newArchive bool
	// dirs are those of this cluster, and partitions what is in them.
	dirs       []watcher.Dir
	partitions []replica
	// offloaded has the configs of the topics here that the agent would offload. It is nil unless they are known.
	offloaded map[string]cluster.Retention
	// traffic is that of the offloaded topics, once a check has needed it.
	traffic map[string]traffic
	// deleted is a key that was written and then removed.
	deleted  string
	writable bool
}

// Run reports each finding as it is made. Its error is only the context's.
func Run(ctx context.Context, o Options, report func(Finding)) error {
	c := &checker{Options: o}
	for _, check := range []struct {
		name string
		run  func(context.Context) Finding
	}{
		{"settings", c.checkSettings},
		{"brokers", c.checkBrokers},
		{"log directories", c.checkLogDirs},
		{"segments", c.checkSegments},
		{"local brokers", c.checkLocalBrokers},
		{"topic ACLs", c.checkTopicACLs},
		{"group ACLs", c.checkGroupACLs},
		{"offloading", c.checkOffloading},
		{"Delete ACL", c.checkDeleteACL},
		{"backstop", c.checkBackstop},
		{"segment roll", c.checkSegmentRoll},
		{"state directory", c.checkStateDir},
		{"disk space", c.checkDiskSpace},
		{"inotify", c.checkInotify},
		{"open files", c.checkOpenFiles},
		{"store", c.checkStore},
		{"store permissions", c.checkPermissions},
		{"conditional writes", c.checkConditions},
		{"bucket lifecycle", c.checkLifecycle},
		{"archive", c.checkArchive},
		{"recipients", c.checkRecipients},
		{"encrypted topics", c.checkEncryptedTopics},
		{"clock", c.checkClock},
	} {
		finding := check.run(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		finding.Check = check.name
		report(finding)
	}
	return nil
}

func (c *checker) checkSettings(context.Context) Finding {
	if !c.HasRetention {
		return warning("no retention is set, and the agent does not start without one",
			"set retention to a duration such as 90d, to forever, or to topic")
	}
	return ok("valid")
}
