// Package wire is what the relay and the archive broker share of Kafka's protocol:
// frames, headers, and the error codes that stand for the archive's errors.
package wire

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Header is the start of a request.
type Header struct {
	Key         kmsg.Key
	Version     int16
	Correlation int32
	ClientID    string
}

// ParseHeader leaves the header's tags in rest: only the request's type says whether it has any.
func ParseHeader(frame []byte) (h Header, rest *kbin.Reader, _ error) {
	rest = &kbin.Reader{Src: frame}
	h = Header{Key: kmsg.Key(rest.Int16()), Version: rest.Int16(), Correlation: rest.Int32()}
	if id := rest.NullableString(); id != nil {
		h.ClientID = *id
	}
	if !rest.Ok() {
		return h, nil, errors.New("a request ends within its header")
	}
	return h, rest, nil
}

// ParseRequest decodes what follows a header, whose key must be a known one.
func ParseRequest(h Header, rest *kbin.Reader) (kmsg.Request, error) {
	req := h.Key.Request()
	req.SetVersion(h.Version)
	if req.IsFlexible() {
		kmsg.SkipTags(rest)
	}
	if err := rest.Complete(); err != nil {
		return nil, err
	}
	return req, req.ReadFrom(rest.Src)
}

// AppendResponse appends the response to the request that had this header.
func AppendResponse(to []byte, h Header, resp kmsg.Response) []byte {
	to = kbin.AppendInt32(to, h.Correlation)
	if hasTags(resp) {
		to = append(to, 0)
	}
	return resp.AppendTo(to)
}

// ParseResponse decodes the response to the request that had this header.
func ParseResponse(h Header, frame []byte) (kmsg.Response, error) {
	rest, resp := &kbin.Reader{Src: frame}, h.Key.Response()
	if rest.Int32() != h.Correlation {
		return nil, errors.New("it answers another request")
	}
	resp.SetVersion(h.Version)
	if hasTags(resp) {
		kmsg.SkipTags(rest)
	}
	if err := rest.Complete(); err != nil {
		return nil, err
	}
	return resp, resp.ReadFrom(rest.Src)
}

// hasTags excepts ApiVersions, whose client does not yet know which versions it may expect.
func hasTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}
