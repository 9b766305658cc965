package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

type dateKey struct{}

// Now reads the Date of a listing, a request that every reader may make and
// that no cache answers.
func (s *bucket) Now(ctx context.Context) (time.Time, error) {
	var date time.Time
	err := s.ping(context.WithValue(ctx, dateKey{}, &date), s.retries)
	if err == nil && date.IsZero() {
		err = errors.New("its answer has no Date header")
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("read the clock of %s: %w", s.name, err)
	}
	return date, nil
}

func recordDate(ctx context.Context, response *http.Response) {
	if date, ok := ctx.Value(dateKey{}).(*time.Time); ok {
		*date, _ = http.ParseTime(response.Header.Get("Date")) // Zero if there is none.
	}
}
