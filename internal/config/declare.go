package config

import "slices"

// A setting is one declaration, tied to the field that it fills.
type setting struct {
	key Key
	// arg stands for the value in help. It is empty for a switch.
	arg         string
	defaultText string
	usage       string
	// list settings may be given several times, and add up.
	list bool
	set  func(text string) error
}

// declare lists every setting, each writing to its field of s.
func declare(s *Settings) []setting {
	return slices.Concat(declareLocations(s), declareMaintenance(s), declareUploads(s), declareEncoding(s),
		declareProcess(s), declareReading(s), declareTiering(s))
}

func declareLocations(s *Settings) []setting {
	return []setting{
		{
			key: KeyStore, arg: "URL", set: setter(&s.Store, verbatim),
			usage: "where the archive is: s3://bucket/prefix, azblob://container/prefix, gs://bucket/prefix, " +
				"webhdfs://namenode/path or a directory",
		},
		{
			key: KeyCluster, arg: "NAME", set: setter(&s.Cluster, verbatim),
			usage: "the cluster's name in the store; a new archive takes Kafka's cluster id by default",
		},
		{
			key: KeyCreateBucket, defaultText: "false", set: setter(&s.CreateBucket, parseBool),
			usage: "create the bucket or container if it is missing",
		},
		{
			key: KeyEntropyBits, arg: "N", defaultText: "5", set: setter(&s.EntropyBits, parseEntropyBits),
			usage: "hash bits that spread keys over prefixes, 0 to 16; fixed when the archive is created",
		},
		{
			key: KeyLogDir, arg: "DIR", list: true, set: appender(&s.LogDirs, parseDirs),
			usage: "a Kafka log directory, or a glob for some; may be repeated",
		},
		{
			key: KeyBrokers, arg: "HOST:PORT,...", list: true, set: appender(&s.Brokers, parseBrokers),
			usage: "addresses of the cluster's brokers",
		},
		{
			key: KeyBrokerConfig, arg: "FILE", set: setter(&s.BrokerConfig, parsePath),
			usage: "the broker's server.properties, which supplies its log directories and address",
		},
		{
			key: KeyStateDir, arg: "DIR", defaultText: defaultStateDir(), set: setter(&s.StateDir, parseDir),
			usage: "where the agent keeps its checkpoint, and serve its consumer groups' offsets",
		},
	}
}

func declareMaintenance(s *Settings) []setting {
	return []setting{
		{
			key: KeyRetention, arg: "R", set: setter(&s.Retention, ParseRetention),
			usage: "how long the archive keeps data: topic (as long as Kafka does), forever, or a duration such as 90d",
		},
		{
			key: KeyRetentionBytes, arg: "SIZE", defaultText: unlimited, set: setter(&s.RetentionBytes, parseSizeLimit),
			usage: "drop a partition's oldest entries as long as this much is left, before compression; needs a retention that is a duration",
		},
		{
			key: KeyLocalRetention, arg: "DURATION", set: setter(&s.LocalRetention, parseIntervalOrOff),
			usage: "delete archived segments from the brokers once they are this old, or off (the default)",
		},
		{
			key: KeyLocalRetentionBytes, arg: "SIZE", defaultText: unlimited,
			set:   setter(&s.LocalRetentionBytes, parseSizeLimit),
			usage: "delete a partition's oldest archived segments from the brokers as long as this much is left",
		},
		{
			key: KeyOnTopicDelete, arg: "delete|keep", set: setter(&s.OnTopicDelete, oneOf(Delete, Keep)),
			usage: "what becomes of a deleted topic's archive (default keep where retention is forever, else delete)",
		},
		{
			key: KeyDeleteGrace, arg: "DURATION", defaultText: "7d", set: setter(&s.DeleteGrace, ParseDuration),
			usage: "how long a deleted topic's archive stays, and how long a shortened retention waits",
		},
		{
			key: KeyMerge, arg: "on|off", defaultText: "on", set: setter(&s.MergeOff, parseIsOff),
			usage: "whether the agent merges a partition's small entries, in an archive of format 2",
		},
		{
			key: KeyRetentionInterval, arg: "DURATION", defaultText: "1m", set: setter(&s.RetentionInterval, parseInterval),
			usage: "how often a partition's leader applies its retention, and its local retention",
		},
		{
			key: KeySweepInterval, arg: "DURATION", defaultText: "1h", set: setter(&s.SweepInterval, parseInterval),
			usage: "how often to sweep orphans and pass over the catalog",
		},
		{
			key: KeyGroupsInterval, arg: "DURATION", defaultText: "1m", set: setter(&s.GroupsInterval, parseIntervalOrOff),
			usage: "how often to save consumer groups' offsets, ACLs and client quotas, or off",
		},
	}
}

func declareUploads(s *Settings) []setting {
	return []setting{
		{
			key: KeyMaxUploadInterval, arg: "DURATION", defaultText: "1h", set: setter(&s.MaxUploadInterval, parseInterval),
			usage: "how long committed data may wait in the active segment",
		},
		{
			key: KeyUploadRate, arg: "RATE", defaultText: "200MiB/s", set: setter(&s.UploadRate, ParseRate),
			usage: "the most to upload in a second, before compression, such as 50MiB/s, or unlimited",
		},
		{
			key: KeyMaxMemory, arg: "SIZE", defaultText: "96MiB", set: setter(&s.MaxMemory, parseMemory),
			usage: "memory for uploads, of which half holds their parts; at least 8MiB",
		},
		{
			key: KeyMaxHeldBytes, arg: "SIZE", defaultText: "20GiB", set: setter(&s.MaxHeldBytes, ParseSize),
			usage: "disk space for segments that Kafka has deleted and the archive still lacks",
		},
		{
			key: KeyRescanInterval, arg: "DURATION", defaultText: "10s", set: setter(&s.RescanInterval, parseInterval),
			usage: "how often to list the log directories, for changes that no event reported",
		},
	}
}

func declareProcess(s *Settings) []setting {
	return []setting{
		{
			key: KeyRetryStart, defaultText: "false", set: setter(&s.RetryStart, parseBool),
			usage: "keep trying when the agent cannot start, instead of exiting; for a sidecar",
		},
		{
			key: KeyHTTP, arg: "HOST:PORT", defaultText: "127.0.0.1:9308", set: setter(&s.HTTP, parseListen),
			usage: "where to serve metrics and health, or off",
		},
		{
			key: KeyServeHTTP, arg: "HOST:PORT", set: setter(&s.serveHTTP, parseListen),
			usage: "what serve takes in place of http, in a file that it shares with an agent",
		},
		{
			key: KeyLogLevel, arg: "LEVEL", defaultText: "info", set: setter(&s.LogLevel, parseLogLevel),
			usage: "trace, debug, info, warn or error",
		},
		{
			key: KeyLogFormat, arg: "FORMAT", defaultText: "auto", set: setter(&s.LogFormat, oneOf(LogAuto, LogJSON, LogText)),
			usage: "json, text, or auto for text on a terminal",
		},
	}
}

// setter returns a function that replaces the field.
func setter[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

// appender returns a function that adds to the field.
func appender(field *[]string, parse func(string) ([]string, error)) func(string) error {
	return func(text string) error {
		items, err := parse(text)
		for _, item := range items {
			if !slices.Contains(*field, item) {
				*field = append(*field, item)
			}
		}
		return err
	}
}

func find(settings []setting, key Key) (setting, bool) {
	i := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
	if i < 0 {
		return setting{}, false
	}
	return settings[i], true
}

func keysOf(settings []setting) []Key {
	keys := make([]Key, len(settings))
	for i, s := range settings {
		keys[i] = s.key
	}
	return keys
}
