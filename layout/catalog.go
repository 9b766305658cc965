package layout

import (
	"strconv"
	"strings"
)

const (
	// CatalogPrefix is the prefix of the records that describe archives and their topics.
	CatalogPrefix = "_catalog/"
	// ProbePrefix is the prefix of the short-lived objects that test a store's conditional writes.
	ProbePrefix = CatalogPrefix + "_probe/"
)

// ArchiveKey returns the key of the record that binds an archive to its cluster.
func ArchiveKey(cluster string) string { return CatalogPrefix + cluster + "/archive.json" }

// ParseArchiveKey is the inverse of [ArchiveKey].
func ParseArchiveKey(key string) (cluster string, ok bool) {
	cluster, _, _ = strings.Cut(strings.TrimPrefix(key, CatalogPrefix), "/")
	return cluster, key == ArchiveKey(cluster) && CheckCluster(cluster) == nil
}

// TopicsPrefix returns the prefix of all of an archive's topic records.
func TopicsPrefix(cluster string) string { return CatalogPrefix + cluster + "/topics/" }

// TopicKey returns the key of the record of one incarnation of a topic.
func TopicKey(cluster, topic, id string) string {
	return TopicsPrefix(cluster) + topic + "/" + id + ".json"
}

// ParseTopicKey is the inverse of [TopicKey].
func ParseTopicKey(cluster, key string) (topic, id string, ok bool) {
	topic, file, _ := strings.Cut(strings.TrimPrefix(key, TopicsPrefix(cluster)), "/")
	id = strings.TrimSuffix(file, ".json")
	return topic, id, key == TopicKey(cluster, topic, id) && CheckTopic(topic, id) == nil
}

// GroupsPrefix returns the prefix of the consumer groups' saved offsets.
func GroupsPrefix(cluster string) string { return CatalogPrefix + cluster + "/groups/" }

// GroupsKey returns the key of the offsets of the groups that one broker coordinates.
func GroupsKey(cluster string, node int32) string {
	return GroupsPrefix(cluster) + strconv.Itoa(int(node)) + ".json"
}

// AgentsPrefix returns the prefix of the agents' heartbeats.
func AgentsPrefix(cluster string) string { return CatalogPrefix + cluster + "/agents/" }

// AgentKey returns the key of the heartbeat of one broker's agent.
func AgentKey(cluster string, node int32) string {
	return AgentsPrefix(cluster) + strconv.Itoa(int(node)) + ".json"
}

// ParseAgentKey is the inverse of [AgentKey].
func ParseAgentKey(cluster, key string) (node int32, ok bool) {
	id, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(key, AgentsPrefix(cluster)), ".json"), 10, 31)
	return int32(id), err == nil && key == AgentKey(cluster, int32(id))
}

// RestoresPrefix returns the prefix of the plans of restores from the archive.
func RestoresPrefix(cluster string) string { return CatalogPrefix + cluster + "/restores/" }

// RestoreKey returns the key of the plan by which the topic with this id is filled from the archive.
func RestoreKey(cluster, targetID string) string {
	return RestoresPrefix(cluster) + targetID + ".json"
}

// SeedingPrefix returns the prefix under which the hosts of a restore into running brokers meet. It goes by
// the id of the target cluster, which is all that they are sure to share.
func SeedingPrefix(clusterID string) string { return CatalogPrefix + "_restores/" + clusterID + "/" }
