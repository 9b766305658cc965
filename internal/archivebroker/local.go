package archivebroker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// LocalClient asks a broker of its own process, one request at a time. Nothing
// is encoded, so a Fetch response has the cache's own bytes: do not change them.
type LocalClient struct{ conn *conn }

// NewLocalClient returns a client that needs no sign-in, and is under no limit. Close it before the broker.
func (b *Broker) NewLocalClient() *LocalClient { return &LocalClient{b.newConn()} }

// Request implements [kmsg.Requestor]. Reads that a Fetch starts go on until ctx ends, so give each call the same.
func (l *LocalClient) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	key := kmsg.Key(req.Key())
	api, known := l.conn.apis[key]
	if !known {
		return nil, fmt.Errorf("request %s is not supported", key.Name())
	}
	defer l.conn.releaseUnsent()
	req.SetVersion(api.newest)
	resp, err := api.handle(ctx, l.conn, req)
	return resp, cmp.Or(ctx.Err(), err)
}

// Close ends the client's reads, and waits for them.
func (l *LocalClient) Close() {
	l.conn.cold.Keep(func(readKey, *readResult) bool { return false })
	l.conn.stopReading()
}
