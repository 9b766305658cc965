package config

import "strings"

// Key names a setting, as the YAML file spells it.
type Key string

// The settings that a command can pass to Bind.
const (
	KeyStore               Key = "store"
	KeyCluster             Key = "cluster"
	KeyCreateBucket        Key = "create_bucket"
	KeyEntropyBits         Key = "entropy_bits"
	KeyLogDir              Key = "log_dir"
	KeyBrokers             Key = "brokers"
	KeyBrokerConfig        Key = "broker_config"
	KeyStateDir            Key = "state_dir"
	KeyRetention           Key = "retention"
	KeyRetentionBytes      Key = "retention_bytes"
	KeyLocalRetention      Key = "local_retention"
	KeyLocalRetentionBytes Key = "local_retention_bytes"
	KeyOnTopicDelete       Key = "on_topic_delete"
	KeyDeleteGrace         Key = "delete_grace"
	KeyRetentionInterval   Key = "retention_interval"
	KeySweepInterval       Key = "sweep_interval"
	KeyGroupsInterval      Key = "groups_interval"
	KeyMaxUploadInterval   Key = "max_upload_interval"
	KeyUploadRate          Key = "upload_rate"
	KeyCompression         Key = "compression"
	KeyEncryptTo           Key = "encrypt_to"
	KeyMerge               Key = "merge"
	KeyMaxMemory           Key = "max_memory"
	KeyMaxHeldBytes        Key = "max_held_bytes"
	KeyRescanInterval      Key = "rescan_interval"
	KeyRetryStart          Key = "retry_start"
	KeyHTTP                Key = "http"
	KeyLogLevel            Key = "log_level"
	KeyLogFormat           Key = "log_format"
)

// The settings of the commands that read an archive.
const (
	KeyOnGap          Key = "on_gap"
	KeyReadRate       Key = "read_rate"
	KeyReadCache      Key = "read_cache"
	KeyMaxRecordBytes Key = "max_record_bytes"
	KeyIdentityFile   Key = "identity_file"
	KeyListen         Key = "listen"
	KeyAdvertise      Key = "advertise"
	KeyTLSCert        Key = "tls_cert"
	KeyTLSKey         Key = "tls_key"
	KeyTLSClientCA    Key = "tls_client_ca"
	KeySASLUsers      Key = "sasl_users"
	KeyServeHTTP      Key = "serve_http"
	KeyInsecure       Key = "insecure"
)

// The settings of the way to the brokers, and of reading across both tiers.
const (
	KeyClientConfig Key = "client_config"
	KeyMode         Key = "mode"
	KeyGapWait      Key = "gap_wait"
	KeyFirstNodeID  Key = "first_node_id"

	KeyImpersonationCACert Key = "impersonation_ca_cert"
	KeyImpersonationCAKey  Key = "impersonation_ca_key"
)

// Keys that are not settings of their own.
const (
	keyConfig Key = "config"
	keyTopics Key = "topics"
	keyMatch  Key = "match"
	keyUpload Key = "upload"
	keyRead   Key = "read"
)

// Flag returns the name of the setting's flag, without the leading dashes.
func (k Key) Flag() string { return strings.ReplaceAll(string(k), "_", "-") }

// Variable returns the name of the setting's environment variable.
func (k Key) Variable() string { return "SEDIMENT_" + strings.ToUpper(string(k)) }
