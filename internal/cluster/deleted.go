package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// ErrNoProof means that these brokers, as they are, cannot show that a topic was deleted.
var ErrNoProof = errors.New("deleted topics cannot be recognised")

// TopicExistence is what the brokers say of a topic id.
type TopicExistence int

const (
	// ExistenceUnknown means that the answers prove nothing either way.
	ExistenceUnknown TopicExistence = iota
	// TopicExists means that a broker knows the id, even if the caller may not describe it.
	TopicExists
	// TopicDeleted means that every live broker has said that it knows no such id.
	TopicDeleted
)

const (
	// firstVersionByID is the first Metadata version that brokers answer by topic id.
	firstVersionByID = 12
	brokersAtOnce    = 16
)

// CheckTopicIDs asks every live broker about topic ids. A listing would not do, since
// it leaves out, with no error, the topics that ACLs hide. With [ErrMetadataIncomplete]
// it still says which topics exist.
func (c *Client) CheckTopicIDs(ctx context.Context, clusterID string, ids []string) (map[string]TopicExistence, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	cluster, err := metadata(ctx, c.kafka, nil)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if err := c.checkAuthoritative(cluster, clusterID); err != nil {
		return nil, err
	}
	// Most topics exist, and one broker's answer is enough for that.
	existences, err := c.lookUpIDs(ctx, clusterID, cluster.Brokers[:1], ids)
	var unknownIDs []string
	for id, existence := range existences {
		if existence == TopicDeleted {
			unknownIDs = append(unknownIDs, id)
		}
	}
	if err != nil || len(unknownIDs) == 0 {
		return existences, err
	}
	// One informed broker is enough, since all must agree.
	if err := c.checkMetadataComplete(ctx, clusterID, cluster.Brokers[0].NodeID); errors.Is(err, ErrMetadataIncomplete) {
		for _, id := range unknownIDs {
			existences[id] = ExistenceUnknown
		}
		return existences, err
	} else if err != nil {
		return nil, err
	}
	proved, err := c.lookUpIDs(ctx, clusterID, cluster.Brokers, unknownIDs)
	if err != nil {
		return nil, err
	}
	maps.Copy(existences, proved)
	return existences, nil
}

func (c *Client) lookUpIDs(
	ctx context.Context, clusterID string, brokers []kmsg.MetadataResponseBroker, ids []string,
) (map[string]TopicExistence, error) {
	answers := make([]*kmsg.MetadataResponse, len(brokers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(brokersAtOnce)
	for i, broker := range brokers {
		group.Go(func() (err error) {
			if answers[i], err = requestByID(ids).RequestWith(ctx, c.kafka.Broker(int(broker.NodeID))); err != nil {
				return c.Node(clusterID, broker.NodeID).requestError(err)
			}
			return c.checkAuthoritative(answers[i], clusterID)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return classifyTopicIDs(answers, ids), nil
}

func requestByID(ids []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = false, []kmsg.MetadataRequestTopic{}
	for _, id := range ids {
		// A log from before topic ids has the zero id, which no broker can speak for.
		if raw, err := base64.RawURLEncoding.DecodeString(id); err == nil && len(raw) == 16 && [16]byte(raw) != [16]byte{} {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{TopicID: [16]byte(raw)})
		}
	}
	return request
}

// checkAuthoritative returns an error unless an answer can count toward a proof. A
// broker that is starting knows no topics, and no brokers or controller either.
func (c *Client) checkAuthoritative(answer *kmsg.MetadataResponse, clusterID string) error {
	switch {
	case clusterID == "" || answer.ClusterID == nil:
		return fmt.Errorf("%w: the archive or the brokers state no cluster id", ErrNoProof)
	case *answer.ClusterID != clusterID:
		return c.checkID(*answer.ClusterID, clusterID)
	case len(answer.Brokers) == 0 || answer.ControllerID < 0:
		return fmt.Errorf("%w: it knows no controller or no brokers", ErrNotReady)
	case answer.Version < firstVersionByID:
		return fmt.Errorf("%w: asking about a topic by its id takes Kafka 3.1", ErrNoProof)
	}
	return nil
}

func classifyTopicIDs(answers []*kmsg.MetadataResponse, ids []string) map[string]TopicExistence {
	unknownTo, known := map[string]int{}, map[string]bool{}
	for i, answer := range answers {
		for _, topic := range answer.Topics {
			switch topic.ErrorCode {
			case kerr.UnknownTopicID.Code:
				// Each broker counts once, and only if all before it did.
				if id := formatTopicID(topic.TopicID); unknownTo[id] == i {
					unknownTo[id]++
				}
			case 0, kerr.TopicAuthorizationFailed.Code:
				known[formatTopicID(topic.TopicID)] = true
			}
		}
	}
	existences := map[string]TopicExistence{}
	for _, id := range ids {
		switch {
		case known[id]:
			existences[id] = TopicExists
		case len(answers) > 0 && unknownTo[id] == len(answers):
			existences[id] = TopicDeleted
		default:
			existences[id] = ExistenceUnknown
		}
	}
	return existences
}
