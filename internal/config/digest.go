package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// digestedRule is a rule as it takes effect. Agents of different releases compare
// digests, so a field never changes, and a new one is left out where it is unset.
type digestedRule struct {
	Match             Glob          `json:"match"`
	Upload            bool          `json:"upload"`
	Retention         RetentionKind `json:"retention"`
	RetentionMs       int64         `json:"retention_ms"`
	RetentionBytes    int64         `json:"retention_bytes"`
	RetentionFromRule bool          `json:"retention_from_rule"`
	MaxUploadMs       int64         `json:"max_upload_ms"`
	OnTopicDelete     OnTopicDelete `json:"on_topic_delete"`
	DeleteGraceMs     int64         `json:"delete_grace_ms"`
	LocalMs           int64         `json:"local_ms,omitzero"`
	LocalBytes        int64         `json:"local_bytes,omitzero"`
	LocalCompacted    bool          `json:"local_compacted,omitzero"`
	Compress          bool          `json:"compress,omitzero"`
	EncryptTo         []string      `json:"encrypt_to,omitempty"`
	MergeOff          bool          `json:"merge_off,omitzero"`
}

// RulesDigest sums up the settings that decide what is archived, kept and offloaded.
// It does not depend on how or where they were written, or on any other setting.
func (s *Settings) RulesDigest() string {
	var rules []digestedRule
	for _, r := range append([]rule{{upload: true}}, s.rules...) {
		t := s.applyRule(r)
		rules = append(rules, digestedRule{
			Match: r.match, Upload: t.Upload, MaxUploadMs: t.MaxUploadInterval.Milliseconds(),
			Retention: t.Retention.Kind, RetentionMs: t.Retention.Age.Milliseconds(),
			RetentionBytes: t.RetentionBytes, RetentionFromRule: t.RetentionFromRule,
			OnTopicDelete: t.OnTopicDelete, DeleteGraceMs: t.DeleteGrace.Milliseconds(),
			LocalMs: t.Local.Age.Milliseconds(), LocalBytes: t.Local.Bytes, LocalCompacted: t.Local.Compacted,
			Compress: t.Encoding.Compress, EncryptTo: t.Encoding.EncryptTo.List(), MergeOff: t.MergeOff,
		})
	}
	data, _ := json.Marshal(rules) // they have nothing that JSON cannot encode
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:6])
}
