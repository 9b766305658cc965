package archivebroker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const readOnly = "this is a read-only archive, served by Sediment; produce to the Kafka cluster instead"

func (c *conn) produce(_ context.Context, req *kmsg.ProduceRequest) (kmsg.Response, error) {
	if req.Acks == 0 { // it expects no response, so hanging up is the only way to tell it
		return nil, errors.New("refused Produce: " + readOnly)
	}
	resp, message := kmsg.NewPtrProduceResponse(), new(readOnly)
	for _, topic := range req.Topics {
		t := kmsg.ProduceResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			rejection := kmsg.NewProduceResponseTopicPartition()
			rejection.Partition, rejection.BaseOffset = p.Partition, -1
			rejection.ErrorCode, rejection.ErrorMessage = kerr.PolicyViolation.Code, message
			t.Partitions = append(t.Partitions, rejection)
		}
		resp.Topics = append(resp.Topics, t)
	}
	return resp, nil
}

// initProducerID lets an idempotent producer get as far as Produce, whose error has room for a reason.
func (c *conn) initProducerID(_ context.Context, req *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	if req.TransactionalID != nil {
		return &kmsg.InitProducerIDResponse{ErrorCode: kerr.TransactionalIDAuthorizationFailed.Code, ProducerID: -1}, nil
	}
	return &kmsg.InitProducerIDResponse{ProducerID: 1}, nil
}
