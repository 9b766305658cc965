package relay

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// decodes reports whether the relay looks inside a request or its response. For
// these it speaks the versions that kmsg does, and tells clients of no newer one.
func (c *conn) decodes(key kmsg.Key) bool {
	switch key {
	case kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch:
		return true
	}
	return c.options.Advertise != nil && hasAddresses(key)
}

func (c *conn) answer(ctx context.Context, r *message) error {
	if c.rawSASLMessages > 0 {
		c.rawSASLMessages--
		return c.forward(ctx, r)
	}
	h, body, err := wire.ParseHeader(r.frame[prefixLen:])
	c.current = h
	if err != nil {
		return err
	}
	known := c.decodes(h.Key) && h.Version >= 0 && h.Version <= h.Key.Request().MaxVersion()
	if known && h.Key == kmsg.Produce {
		return c.produce(ctx, r, body)
	}
	switch err := c.awaitProduces(ctx, 0); {
	case err != nil:
		return err
	case !c.decodes(h.Key):
		return c.forward(ctx, r)
	case h.Key == kmsg.ApiVersions:
		return c.apiVersions(ctx, r)
	case !known:
		return fmt.Errorf("version %d of %s is not supported", h.Version, h.Key.Name())
	case h.Key == kmsg.SASLHandshake && h.Version == 0:
		return c.withDecodedRequest(ctx, r, func(req kmsg.Request) error { return c.saslHandshakeV0(ctx, r, req) })
	case h.Key == kmsg.FindCoordinator: // a broker answers each key, even a repeated one, with an address
		return c.withDecodedRequest(ctx, r, func(kmsg.Request) error { return c.forward(ctx, r) })
	case (h.Key == kmsg.Fetch || h.Key == kmsg.ListOffsets || h.Key == kmsg.OffsetForLeaderEpoch) && c.options.Mode != KafkaOnly:
		return c.withDecodedRequest(ctx, r, func(req kmsg.Request) error { return c.answerFromTiers(ctx, r, req) })
	}
	return c.forward(ctx, r)
}

// answerFromTiers answers a consumer's Fetch, ListOffsets or OffsetForLeaderEpoch from both tiers.
func (c *conn) answerFromTiers(ctx context.Context, r *message, req kmsg.Request) error {
	switch req := req.(type) {
	case *kmsg.FetchRequest:
		if req.Version >= 4 && req.ReplicaID < 0 && req.ReplicaState.ID < 0 {
			return c.fetch(ctx, req)
		}
	case *kmsg.ListOffsetsRequest:
		if req.Version >= 1 && req.ReplicaID < 0 {
			return c.listOffsets(ctx, req)
		}
	case *kmsg.OffsetForLeaderEpochRequest:
		if req.Version >= 3 && req.ReplicaID < 0 { // earlier versions do not say who asks
			return c.offsetForLeaderEpoch(ctx, req)
		}
	}
	return c.forward(ctx, r)
}

// forward changes nothing but brokers' addresses.
func (c *conn) forward(ctx context.Context, r *message) error {
	m, err := c.startRoundTrip(ctx, r)
	switch {
	case err != nil:
		return err
	case c.options.Advertise != nil && streamable(c.current, m):
		return c.streamFetch(m, false)
	}
	return c.forwardResponse(ctx, c.current, m)
}

func (c *conn) forwardResponse(ctx context.Context, h wire.Header, m *message) error {
	if c.options.Advertise == nil || !hasAddresses(h.Key) {
		return m.forwardTo(c.client)
	}
	return c.withDecodedResponse(ctx, h, m, func(resp kmsg.Response) error {
		c.rewriteAddresses(resp)
		return wire.WriteResponse(c.client, h, resp)
	})
}

func parseWhole(h wire.Header, m *message) (kmsg.Response, error) {
	if err := m.readRest(maxResponse); err != nil {
		return nil, err
	}
	return parse(h, m.frame)
}

func parse(h wire.Header, frame []byte) (kmsg.Response, error) {
	resp, err := wire.ParseResponse(h, frame[prefixLen:])
	if err != nil {
		return nil, malformedResponse(h, err)
	}
	return resp, nil
}

func malformedResponse(h wire.Header, err error) error {
	return fmt.Errorf("the broker's %s response is malformed: %w", h.Key.Name(), err)
}

func (c *conn) apiVersions(ctx context.Context, r *message) error {
	if newest := kmsg.ApiVersions.Request().MaxVersion(); c.current.Version > newest {
		return c.withWholeRequest(ctx, r, func() error {
			return c.reply(&kmsg.ApiVersionsResponse{ // every client can read version 0
				ErrorCode: kerr.UnsupportedVersion.Code,
				ApiKeys:   []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.ApiVersions.Int16(), MaxVersion: newest}},
			})
		})
	}
	frame, err := c.roundTrip(ctx, r)
	if err != nil {
		return err
	}
	if hasErrorCode(frame) { // and so perhaps in version 0
		return wire.Write(c.client, frame)
	}
	resp, err := parse(c.current, frame)
	if err != nil {
		return err
	}
	c.capVersions(resp.(*kmsg.ApiVersionsResponse))
	return c.reply(resp)
}

// capVersions also hides unknown requests where addresses matter: their responses might carry one.
func (c *conn) capVersions(resp *kmsg.ApiVersionsResponse) {
	for i, api := range resp.ApiKeys {
		if key := kmsg.Key(api.ApiKey); c.decodes(key) {
			resp.ApiKeys[i].MaxVersion = min(api.MaxVersion, key.Request().MaxVersion())
		}
	}
	resp.ApiKeys = slices.DeleteFunc(resp.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.MaxVersion < api.MinVersion || c.options.Advertise != nil && kmsg.RequestForKey(api.ApiKey) == nil
	})
}

// hasErrorCode reads the error code with which ApiVersions and SaslHandshake responses begin.
func hasErrorCode(frame []byte) bool {
	body := kbin.Reader{Src: frame[prefixLen:]}
	body.Int32()
	return body.Int16() != 0
}

// saslHandshakeV0 begins the old form of SASL, in which only the mechanism says when requests resume.
func (c *conn) saslHandshakeV0(ctx context.Context, r *message, req kmsg.Request) error {
	frame, err := c.roundTrip(ctx, r)
	if err != nil {
		return err
	}
	if !hasErrorCode(frame) {
		switch mechanism := req.(*kmsg.SASLHandshakeRequest).Mechanism; mechanism {
		case "PLAIN", "OAUTHBEARER":
			c.rawSASLMessages = 1
		case "SCRAM-SHA-256", "SCRAM-SHA-512":
			c.rawSASLMessages = 2
		default:
			return fmt.Errorf("the SASL mechanism %q cannot pass through the relay", mechanism)
		}
	}
	return wire.Write(c.client, frame)
}
