// Package config turns flags, environment variables and a YAML file into
// checked settings. Each setting is declared once and can be given in all
// three ways, in that order of strength.
package config

import (
	"time"

	"github.com/sediment-kafka/sediment/internal/clientconfig"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
)

// Settings holds the values of one Load. A setting that the command does not
// take keeps its zero value.
type Settings struct {
	// File is the YAML file that was read, or empty.
	File string

	Store        string
	Cluster      string
	CreateBucket bool
	EntropyBits  int

	// LogDirs and Brokers come from BrokerConfig unless they were set directly.
	LogDirs      []string
	Brokers      []string
	BrokerConfig string
	StateDir     string

	// Client is what the file ClientConfig says, and PLAINTEXT without one.
	ClientConfig string
	Client       clientconfig.Config

	// These are the values for topics that no rule matches. Topic resolves them.
	Retention         Retention
	RetentionBytes    int64         // Unlimited, or a size for each partition
	OnTopicDelete     OnTopicDelete // empty where it follows from the retention
	DeleteGrace       time.Duration
	MaxUploadInterval time.Duration
	// LocalRetention is zero when off, and LocalRetentionBytes is Unlimited or a size for each partition.
	LocalRetention      time.Duration
	LocalRetentionBytes int64
	Compression         Compression
	EncryptTo           keys.Recipients
	encryptionOff       bool
	MergeOff            bool

	RetentionInterval time.Duration
	SweepInterval     time.Duration
	GroupsInterval    time.Duration // zero when disabled

	UploadRate     int64 // Unlimited, or bytes a second
	MaxMemory      int64
	MaxHeldBytes   int64
	RescanInterval time.Duration
	RetryStart     bool

	OnGap          OnGap
	ReadRate       int64 // Unlimited, or bytes a second
	ReadCache      int64
	MaxRecordBytes int64
	IdentityFiles  []string
	// Keyring has the identities in IdentityFiles. It is nil for a command that does not take those.
	Keyring *keys.Keyring

	Mode        Mode
	GapWait     time.Duration
	FirstNodeID int32
	// These two are paths of files, or empty.
	ImpersonationCACert, ImpersonationCAKey string

	Listen    string
	Advertise string // empty, HOST or HOST:PORT
	// These four are paths of files, or empty.
	TLSCert, TLSKey, TLSClientCA, SASLUsers string
	Insecure                                bool

	HTTP      string // empty when disabled
	LogLevel  string // one of zerolog's level names
	LogFormat LogFormat

	// HTTPFrom is the setting that gave serve its HTTP, or empty if it has left that address to an agent.
	HTTPFrom Key
	// HTTPMayBeAgents means that serve has its HTTP from a file that an agent on this machine could run from.
	HTTPMayBeAgents bool
	serveHTTP       string

	// NotTaken are the settings that were given, and are only for other commands.
	NotTaken []Key

	rules []rule
	// origins says where each setting that the user gave came from.
	origins map[Key]string
}

// IsSet reports whether the user gave the setting, rather than left its default.
func (s *Settings) IsSet(key Key) bool {
	_, ok := s.origins[key]
	return ok
}

// Origin names the flag, the variable or the line that gave a setting.
func (s *Settings) Origin(key Key) string { return s.origins[key] }

// LogFormat is the form of log lines.
type LogFormat string

// The log formats. LogAuto means text on a terminal and JSON elsewhere.
const (
	LogAuto LogFormat = "auto"
	LogJSON LogFormat = "json"
	LogText LogFormat = "text"
)

// OnTopicDelete is what becomes of the archive of a topic that Kafka deleted.
type OnTopicDelete string

// The choices for a deleted topic's archive.
const (
	Delete OnTopicDelete = "delete"
	Keep   OnTopicDelete = "keep"
)
