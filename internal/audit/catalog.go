package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Uncatalogued returns a problem for each topic with objects that the catalog
// does not lead to, so that no reader finds them. It looks at the topics whose
// names match and, if id is set, have that id. known are records that have been read.
func Uncatalogued(
	ctx context.Context, a *manifest.Archive, known []manifest.Topic, match func(topic string) bool, id string,
) (problems []error, _ error) {
	contents, err := inventory.Walk(ctx, a.Store(), a.Cluster(), match)
	if err != nil {
		return nil, err
	}
	partitions, reported := map[layout.Partition]int32{}, map[layout.Partition]bool{}
	for _, topic := range known {
		partitions[topic.Partition(0)] = topic.Partitions
	}
	for _, folder := range contents.Folders {
		topic := layout.Partition{Topic: folder.Topic, TopicID: folder.TopicID}
		rightPrefix := folder.Prefix() == a.Partition(folder.Partition).Key("")
		if id != "" && id != folder.TopicID || reported[topic] || rightPrefix && folder.Index < partitions[topic] {
			continue
		}
		evidence, err := inventory.Peek(ctx, a.Store(), a.Cluster(), folder.Prefix())
		if err != nil {
			return nil, err
		}
		if evidence == "" {
			continue
		}
		// A record is written before its partitions, perhaps since the known ones were read.
		record, err := a.Topic(ctx, folder.Topic, folder.TopicID)
		key := layout.TopicKey(a.Cluster(), folder.Topic, folder.TopicID)
		var problem string
		switch {
		case !rightPrefix:
			problem = fmt.Sprintf("%s has other entropy bits than its archive", folder.Prefix())
		case errors.Is(err, store.ErrNotFound):
			problem = fmt.Sprintf("%s is missing, and topic %s has objects, such as %s", key, folder.Topic, evidence)
		case err != nil:
			continue // whoever reads the record reports that
		case folder.Index >= record.Partitions:
			problem = fmt.Sprintf("%s has %d partitions, and there is %s", key, record.Partitions, evidence)
		default:
			continue
		}
		reported[topic] = true
		problems = append(problems, fmt.Errorf("the catalog is %w: %s; %w",
			manifest.ErrDamaged, problem, manifest.NeedsRepair(a.Cluster())))
	}
	return problems, nil
}
