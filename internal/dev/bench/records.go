//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// content is what a log's records have in them.
type content int

const (
	// repeatedText gives all the records of a batch one random value. It is for rows that compress nothing.
	repeatedText content = iota
	orderEvents
	// compressedOrders has batches that their producer has compressed.
	compressedOrders
	randomBytes
)

// newBatch returns a batch that starts at an offset, and the size of its values.
func (s shape) newBatch(random *rand.Rand, first int64) (batch []byte, valueBytes int) {
	if s.content == repeatedText {
		batch := segmenttest.Batch{First: first, End: first + int64(s.batchRecords), Value: newValue(s.valueBytes)}
		return batch.Bytes(), s.batchRecords * s.valueBytes
	}
	records := make([]segment.Record, s.batchRecords)
	for i := range records {
		r := &records[i]
		r.Time = segmenttest.BaseTime + (first+int64(i))*1000
		if s.content == randomBytes {
			for len(r.Value) < s.valueBytes {
				r.Value = binary.LittleEndian.AppendUint64(r.Value, random.Uint64())
			}
		} else {
			r.Key, r.Value = newOrderEvent(random, time.UnixMilli(r.Time))
		}
		valueBytes += len(r.Value)
	}
	codec := kgo.CodecNone
	if s.content == compressedOrders {
		codec = kgo.CodecLz4
	}
	header := kmsg.RecordBatch{FirstOffset: first, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1}
	return segment.Encode(header, records, codec).Bytes, valueBytes
}

var (
	givenNames  = strings.Fields("ada ben chen dara emil farah gus hana ivan june kofi lena mateo nora omar pia raj sofia tom yuki")
	familyNames = strings.Fields("adams berg costa diaz evans fox garcia haas ito jones khan lopez meyer novak okafor park rossi wu")
	cities      = strings.Fields("Austin Berlin Cairo Dublin Lagos Lima Lisbon Madrid Mumbai Nairobi Osaka Oslo Paris Seoul Toronto")
	products    = strings.Fields("backpack blender cable charger desk headphones jacket kettle keyboard lamp monitor mug shoes tent")
	orderStates = strings.Fields("created created paid paid packed shipped delivered cancelled")
	userAgents  = []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36", "shop-android/7.12.0 (Pixel 8)",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X)", "shop-ios/7.11.3",
	}
)

// newOrderEvent returns about 550 bytes of JSON, with the mix of random ids, numbers and recurring text that events have.
func newOrderEvent(random *rand.Rand, at time.Time) (key, value []byte) {
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	customer := random.IntN(2_000_000)
	given, family := givenNames[customer%len(givenNames)], familyNames[customer/20%len(familyNames)]
	key = fmt.Appendf(nil, "customer-%d", customer)
	value = fmt.Appendf(nil, `{"event_id":"%08x-%04x-4%03x-a%03x-%012x","type":"order.%s","time":%q,`+
		`"customer":{"id":%d,"name":"%s %s","email":"%[9]s.%[10]s%[11]d@example.com"},"items":[`,
		random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48), pick(orderStates),
		at.Add(time.Duration(random.IntN(1000))*time.Millisecond).UTC().Format(time.RFC3339Nano),
		customer, given, family, customer%1000)
	total := 0
	for range 1 + random.IntN(4) {
		sku, quantity := random.IntN(5000), 1+random.IntN(3)
		price := 499 + sku%200*100
		total += quantity * price
		value = fmt.Appendf(value, `{"sku":"SKU-%05d","name":%q,"quantity":%d,"price_cents":%d},`,
			sku, products[sku%len(products)], quantity, price)
	}
	return key, fmt.Appendf(value[:len(value)-1], `],"total_cents":%d,"currency":"EUR","shipping":{"city":%q,"postcode":"%05d",`+
		`"express":%t},"client":{"ip":"10.%d.%d.%d","user_agent":%q}}`,
		total, pick(cities), random.IntN(100_000), random.IntN(5) == 0,
		random.IntN(256), random.IntN(256), random.IntN(256), pick(userAgents))
}
