package layout

import (
	"fmt"
	"strconv"
)

// AllPartitions stands for a partition's index in the key of an erasure record that several partitions share.
const AllPartitions int32 = -1

// ErasuresPrefix returns the prefix of all the erasure records of one incarnation of a topic.
func ErasuresPrefix(cluster, topic, id string) string {
	return CatalogPrefix + cluster + "/erasures/" + topic + "/" + id + "/"
}

// PartitionErasuresPrefix returns the prefix of the erasure records of one partition alone, or of [AllPartitions].
func PartitionErasuresPrefix(cluster string, p Partition) string {
	folder := "all"
	if p.Index != AllPartitions {
		folder = strconv.Itoa(int(p.Index))
	}
	return ErasuresPrefix(cluster, p.Topic, p.TopicID) + folder + "/"
}

// ErasureKey returns the key of an erasure record.
func ErasureKey(cluster string, p Partition, random uint64) string {
	return fmt.Sprintf("%s%016x.json", PartitionErasuresPrefix(cluster, p), random)
}
