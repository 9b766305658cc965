package mirror_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// following is a follower with an interval of a minute, on a test's fake clock.
type following struct {
	*mirror.Follower
	ended chan error
	stop  func()

	mu  sync.Mutex
	log strings.Builder
}

// follow returns once the follower waits. Its first attempts to open the stores get the errors.
func (p *pair) follow(openErrors ...error) *following {
	ctx, stop := context.WithCancel(p.ctx)
	f := &following{ended: make(chan error, 1), stop: stop}
	f.Follower = mirror.NewFollower(mirror.FollowOptions{
		Interval: time.Minute, Log: zerolog.New(f), Metrics: prometheus.NewRegistry(),
		Open: func(context.Context) (_ mirror.Options, err error) {
			if len(openErrors) > 0 {
				err, openErrors = openErrors[0], openErrors[1:]
			}
			return p.options, err
		},
	})
	go func() { f.ended <- f.Run(ctx) }()
	synctest.Wait()
	return f
}

func (f *following) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *following) timesLogged(text string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Count(f.log.String(), text)
}

func (f *following) after(d time.Duration) (lag time.Duration, bytes int64, problems []string) {
	time.Sleep(d)
	synctest.Wait()
	lag, bytes = f.Lag()
	_, problems = f.Health()
	return lag, bytes, problems
}

func TestTheLagGrowsWhileAPartitionIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.add(1)
		f := p.follow()
		lag, bytes, problems := f.after(90 * time.Second)
		require.Equal(t, 30*time.Second, lag)
		require.Zero(t, bytes)
		require.Empty(t, problems)
		require.Equal(t, 2, f.timesLogged("the copy is current"))

		logKey := p.add(1)[0]
		p.to.Before(memstoretest.Fail(memstoretest.Put, ".log", store.ErrFull))
		lag, bytes, problems = f.after(4 * time.Minute)
		require.Equal(t, 270*time.Second, lag)
		require.GreaterOrEqual(t, bytes, int64(len(p.from.Read(logKey))))
		require.Len(t, problems, 1)
		require.Regexp(t, "^orders-0: .*the store is full", problems[0])
		require.Equal(t, 4, f.timesLogged("the copy is behind"))
		require.Equal(t, 1, f.timesLogged("the store is full"))

		p.to.Before(nil)
		lag, bytes, problems = f.after(time.Minute)
		require.Equal(t, 30*time.Second, lag)
		require.Zero(t, bytes)
		require.Empty(t, problems)
		require.Equal(t, 1, f.timesLogged("no longer a problem"))
		require.Equal(t, offsets(0, 4), p.shownInCopy())
		f.stop()
		require.NoError(t, <-f.ended)
	})
}

func TestAFollowerOutlastsAnOutageWithFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.add(1)
		p.to.Before(func(context.Context, memstoretest.Op, string) error { return store.ErrUnavailable })
		f := p.follow(store.ErrUnavailable, store.ErrUnavailable)
		ready, _ := f.Health()
		require.False(t, ready)
		lag, _, problems := f.after(10 * time.Minute)
		require.Equal(t, 10*time.Minute, lag)
		require.Len(t, problems, 1)
		require.Contains(t, problems[0], "the store is unavailable")
		require.Less(t, p.to.Count(), 60)
		require.Equal(t, 2, f.timesLogged("trying again"))

		p.to.Before(nil)
		_, _, problems = f.after(30 * time.Second)
		require.Empty(t, problems)
		require.Equal(t, offsets(0, 2), p.shownInCopy())
	})
}

func TestARestartDoesNotHideALag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.add(1)
		p.to.SetNow(time.Now())
		p.copy()
		time.Sleep(5 * time.Hour)
		p.add(1)
		p.to.Before(memstoretest.Fail(memstoretest.Put, ".log", store.ErrFull))
		lag, _, _ := p.follow().after(0)
		require.Equal(t, 5*time.Hour, lag)
	})
}

func TestAFollowerEndsWhereNoRunCanSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, wrong := newPair(t), errors.New("no such bucket")
		p.add(1)
		require.ErrorIs(t, <-p.follow(store.ErrUnavailable, wrong).ended, wrong)

		f := p.follow()
		_, err := manifest.Claim{Cluster: cluster}.Open(p.ctx, p.to)
		require.NoError(t, err)
		f.after(time.Minute)
		require.Len(t, f.ended, 1)
		require.ErrorIs(t, <-f.ended, manifest.ErrNotACopy)
	})
}
