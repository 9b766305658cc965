package doctor

import (
	"context"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/store"
)

// The limit is the host's, so a test cannot lower the real one.
func TestFewInotifyWatches(t *testing.T) {
	dir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
	for index := range int32(9) {
		dir.Partition("orders", index, segmenttest.TopicID)
	}
	c := &checker{Options: Options{
		LogDirs: []string{dir.Path, dir.Path + "*"}, Sysctl: fstest.MapFS{"fs/inotify/max_user_watches": {Data: []byte("12\n")}},
	}}
	require.Equal(t, OK, c.checkLogDirs(t.Context()).Result)
	found := c.checkInotify(t.Context())
	require.Equal(t, Warning, found.Result)
	require.Contains(t, found.Detail, "needs 10 watches")
	require.Contains(t, found.Fix, "sysctl -w fs.inotify.max_user_watches=")
}

func TestAPatternMayMatchOnlyAController(t *testing.T) {
	dir := segmenttest.NewDir(t, segmenttest.ClusterID, 100)
	check := func(logDir string) Result {
		c := &checker{Options: Options{LogDirs: []string{logDir}}, metadata: &cluster.Metadata{ClusterID: segmenttest.ClusterID, Brokers: []int32{1}}}
		require.Equal(t, OK, c.checkLogDirs(t.Context()).Result)
		return c.checkLocalBrokers(t.Context()).Result
	}
	require.Equal(t, Warning, check(dir.Path+"*"))
	require.Equal(t, Failed, check(dir.Path))
	require.Equal(t, Failed, check(dir.Path+"/"))
	dir.Partition("orders", 0, segmenttest.TopicID)
	require.Equal(t, Failed, check(dir.Path+"*"), "that is a broker, which is down")
}

// slowClock answers with the time of the request, a minute later.
type slowClock struct {
	store.Store
	local *time.Time
	skew  time.Duration
}

func (c slowClock) Now(context.Context) (time.Time, error) {
	storeTime := c.local.Add(c.skew)
	*c.local = c.local.Add(time.Minute)
	return storeTime, nil
}

func TestASlowAnswerIsNoSkew(t *testing.T) {
	for skew, want := range map[time.Duration]Result{
		0: OK, time.Minute: OK, -time.Minute: Warning, 2 * time.Minute: Warning, time.Hour: Failed, -time.Hour: Failed,
	} {
		local := time.Now()
		c := &checker{Options: Options{Now: func() time.Time { return local }}, store: slowClock{local: &local, skew: skew}}
		require.Equal(t, want, c.checkClock(t.Context()).Result, skew)
	}
}
