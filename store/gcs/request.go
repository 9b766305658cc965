package gcs

import (
	"context"
	"io"
	"net/http"

	"google.golang.org/api/googleapi"

	"github.com/sediment-kafka/sediment/store/internal/parts"
)

const maxReply = 1 << 20

type reply struct {
	status int
	header http.Header
	body   []byte
}

// request takes 308 for success: in a session it means "send more".
func (s *service) request(ctx context.Context, method, address string, header http.Header, data *parts.Part) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, http.NoBody)
	if err != nil {
		return reply{}, translate(err)
	}
	request.Header = header.Clone()
	if data.Len() > 0 {
		request.Body, request.ContentLength = io.NopCloser(data.Open()), data.Len()
	}
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, translate(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPermanentRedirect {
		if err := googleapi.CheckResponse(response); err != nil {
			return reply{}, translate(err)
		}
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return reply{status: response.StatusCode, header: response.Header, body: body}, err
}
