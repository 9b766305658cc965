package webhdfs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// sendToActive asks the NameNode that was active last, and then the one that is now.
func (c *client) sendToActive(ctx context.Context, r request) (*http.Response, error) {
	isRead := r.method == http.MethodGet
	if last := c.active.Load(); last != nil {
		response, err := c.sendToLast(ctx, *last, r)
		if ctx.Err() != nil || !mayBeInactive(err) {
			return response, err
		}
		c.active.CompareAndSwap(last, nil)
		if len(c.nameNodes) == 1 || !isRead && !notApplied(err) {
			return nil, err
		}
	}
	active, err := c.findActive(ctx)
	if err != nil {
		return nil, &notAppliedError{err}
	}
	c.active.Store(&active)
	return c.send(ctx, active, r)
}

// sendToLast checks before each read, because an observer answers WebHDFS from its own state, which lags, and
// shows no sign of it. A NameNode that was active once the call had begun has every write that came before.
func (c *client) sendToLast(ctx context.Context, nameNode string, r request) (*http.Response, error) {
	if r.method == http.MethodGet {
		if err := c.checkActive(ctx, nameNode); err != nil {
			return nil, err
		}
	}
	return c.send(ctx, nameNode, r)
}

// mayBeInactive reports whether another NameNode might do better.
func mayBeInactive(err error) bool {
	if _, ok := errors.AsType[*remoteException](err); ok {
		return isException(err, standby, observer, retriable, safeMode)
	}
	return err != nil && !errors.Is(err, store.ErrDenied)
}

// findActive asks all NameNodes at once, so that one whose host is silent delays nothing.
func (c *client) findActive(ctx context.Context) (string, error) {
	// Without ctx's values, or the answers would race to set the clock that [store.Store.Now] has put there.
	bare, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	failures := make([]error, len(c.nameNodes))
	var checks sync.WaitGroup
	for i, nameNode := range c.nameNodes {
		checks.Go(func() {
			failures[i] = c.checkActive(bare, nameNode)
			if failures[i] == nil {
				cancel()
			}
		})
	}
	checks.Wait()
	for i, err := range failures {
		if err == nil {
			return c.nameNodes[i], nil
		}
	}
	return "", c.noneActive(failures)
}

// noneActive tells of every NameNode, and wraps the failure that says most. A refusal to sign in comes
// first: the NameNode that gave it may be the active one.
func (c *client) noneActive(failures []error) error {
	if len(failures) == 1 {
		return failures[0]
	}
	chosen := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, store.ErrDenied) })
	if chosen < 0 {
		chosen = max(0, slices.IndexFunc(failures, func(err error) bool { return isException(err, standby, observer) }))
	}
	var alike []string
	var others string
	for i, err := range failures {
		if err.Error() == failures[chosen].Error() {
			alike = append(alike, c.nameNodes[i])
		} else {
			others += fmt.Sprintf("%s: %v; ", c.nameNodes[i], err)
		}
	}
	return fmt.Errorf("%s%s: %w", others, strings.Join(alike, " and "), failures[chosen])
}

// checkActive asks the page that Hadoop has for load balancers, which takes no lock in the NameNode.
func (c *client) checkActive(ctx context.Context, nameNode string) error {
	response, err := c.send(ctx, nameNode, request{method: http.MethodGet, path: "/isActive"})
	if err == nil && decode(response, nil) == nil {
		return nil
	}
	failure, answered := errors.AsType[*remote.StatusError](err)
	switch {
	case answered && failure.Status == http.StatusMethodNotAllowed:
		return newRemoteException(failure.Status, standby, "this NameNode is not the active one")
	case errors.Is(err, errRPCPort):
	case answered, err == nil:
		return c.checkWritable(ctx, nameNode)
	}
	return err
}

// checkWritable serves where that page is missing (before Hadoop 3.2) or takes no token. It makes a
// write that changes nothing. Only an active NameNode gets as far as to check the permission for it.
func (c *client) checkWritable(ctx context.Context, nameNode string) error {
	unchanged := url.Values{"modificationtime": {"-1"}, "accesstime": {"-1"}}
	response, err := c.send(ctx, nameNode, request{method: http.MethodPut, op: "SETTIMES", path: "/", params: unchanged})
	if err == nil {
		return decode(response, nil)
	}
	if isException(err, accessControl, safeMode, fileNotFound) { // A router may have no root.
		return nil
	}
	return err
}
