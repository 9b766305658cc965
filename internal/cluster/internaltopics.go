package cluster

import "strings"

// IsCoordinatorTopic reports whether one of Kafka's coordinators keeps its state
// in the topic. Only these topics are marked as internal in a Metadata response.
func IsCoordinatorTopic(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state"
}

// IsReservedTopic reports whether only Kafka itself may write to a topic of this name.
func IsReservedTopic(name string) bool {
	return IsCoordinatorTopic(name) || name == "__cluster_metadata"
}

// IsInternalTopic reports whether Kafka keeps its own state in the topic. Its
// tiered storage does so in an ordinary topic, through an ordinary producer.
func IsInternalTopic(name string) bool {
	return IsReservedTopic(name) || name == "__remote_log_metadata"
}

// IsStreamsTopic reports whether the name is of the kind that Kafka Streams gives its own topics.
func IsStreamsTopic(name string) bool {
	return strings.HasSuffix(name, "-changelog") || strings.HasSuffix(name, "-repartition")
}
