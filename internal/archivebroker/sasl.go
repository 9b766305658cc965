package archivebroker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archivebroker/sasl"
)

func (c *conn) saslHandshake(_ context.Context, req *kmsg.SASLHandshakeRequest) (kmsg.Response, error) {
	if c.authenticated.Load() || c.exchange != nil {
		return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code},
			errors.New("the client began SASL where none is expected")
	}
	resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: sasl.Mechanisms()}
	c.exchange = c.options.Users.Begin(req.Mechanism)
	if c.exchange == nil {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return resp, fmt.Errorf("the SASL mechanism %.40q is not one of %v", req.Mechanism, sasl.Mechanisms())
	}
	c.rawSASL = req.Version == 0
	return resp, nil
}

func (c *conn) saslAuthenticate(_ context.Context, req *kmsg.SASLAuthenticateRequest) (kmsg.Response, error) {
	if c.exchange == nil {
		return &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.IllegalSaslState.Code},
			errors.New("the client sent SaslAuthenticate without a handshake")
	}
	reply, err := c.authenticate(req.SASLAuthBytes)
	if err != nil {
		return &kmsg.SASLAuthenticateResponse{
			ErrorCode:    kerr.SaslAuthenticationFailed.Code,
			ErrorMessage: new("wrong user name or password"),
		}, err
	}
	return &kmsg.SASLAuthenticateResponse{SASLAuthBytes: reply}, nil
}

func (c *conn) authenticateRaw(message []byte) error {
	reply, err := c.authenticate(message)
	if err != nil {
		return err
	}
	return c.writeFrame(append(make([]byte, 4), reply...))
}

func (c *conn) authenticate(message []byte) ([]byte, error) {
	reply, done, err := c.exchange(message)
	if err == nil && done {
		c.exchange, c.rawSASL = nil, false
		c.authenticated.Store(true)
	}
	return reply, err
}
