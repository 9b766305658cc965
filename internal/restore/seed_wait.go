package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/times"
)

// seedWait is what a waiting host last saw of the others, and since when.
type seedWait struct {
	state seedState
	marks hostMarks
	since time.Time
	whom  string
}

// await reads how far the others are. The coordinator starts the next phase once all are ready for it.
func (j *seedJob) await(ctx context.Context, wait *seedWait) error {
	before := j.state
	if err := j.refresh(ctx); err != nil || j.state != before {
		return err
	}
	marks, err := j.records.marks(ctx, j.state.ID)
	if err != nil {
		return err
	}
	var late []int32
	if mark := j.state.awaitedMark(); mark != "" {
		if err := j.host.checkNoRestart(); err != nil {
			return err
		}
		late = slices.DeleteFunc(j.plan.nodes(), func(node int32) bool { return marks.has(node, mark) })
	}
	if len(late) == 0 && j.coordinates() {
		return j.nextPhase(ctx)
	} else if len(late) == 0 {
		late = []int32{j.state.Coordinator}
	}
	if wait.state != j.state || !slices.Equal(wait.marks, marks) {
		wait.state, wait.marks, wait.since = j.state, marks, time.Now()
	}
	whom := j.describeHosts(late)
	if whom != wait.whom && j.OnWaiting != nil {
		j.OnWaiting(whom)
	}
	wait.whom = whom
	if time.Since(wait.since) > j.Wait {
		return fmt.Errorf("nothing has happened for %s (--wait) while waiting for %s; run the same command there, and "+
			"here again. To do without that broker, add --cancel on each host, stop the broker, and begin anew", j.Wait, whom)
	}
	return nil
}

// refresh reads the state. If a later seeding has replaced it, this one has ended.
func (j *seedJob) refresh(ctx context.Context) error {
	state, _, err := j.records.loadState(ctx)
	switch {
	case err != nil:
		return err
	case state.ID == j.state.ID:
		j.state = state
	case state.Previous == j.state.ID:
		j.state.Phase = finished
	default:
		j.state.Phase, j.state.Reason = cancelled, "its record is gone, or another restore has begun"
	}
	return nil
}

// nextPhase starts the next phase, unless another host has changed the state.
func (j *seedJob) nextPhase(ctx context.Context) error {
	seen := j.state
	return j.updateState(ctx, func(s *seedState) {
		if *s == seen {
			s.Phase = s.Phase.next()
		}
	})
}

func (j *seedJob) updateState(ctx context.Context, change func(*seedState)) error {
	if err := j.records.updateState(ctx, j.state.ID, change); err != nil {
		return err
	}
	return j.refresh(ctx)
}

// working calls do, and meanwhile tells the other hosts that this one is alive.
func (j *seedJob) working(ctx context.Context, do func(context.Context) error) error {
	const longestPause = 10 * time.Second
	id, pause := j.state.ID, min(longestPause, j.Wait/4)
	beating, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for last := ""; times.Sleep(beating, pause) == nil; {
			mark := "working-" + strconv.FormatInt(time.Now().UnixMilli(), 10)
			// A failure only makes the others give up, and do meets it too.
			if j.records.mark(beating, id, j.host.node, mark) == nil && last != "" {
				_ = j.store.Delete(beating, j.records.markKey(id, j.host.node, last))
			}
			last = mark
		}
	}()
	defer func() { stop(); <-stopped }()
	return do(ctx)
}

func (j *seedJob) describeHosts(nodes []int32) string {
	const shown = 20
	var hosts []string
	for _, node := range nodes[:min(len(nodes), shown)] {
		hosts = append(hosts, fmt.Sprintf("%d (%s)", node, cmp.Or(j.host.brokers[node].Host, "not running")))
	}
	if len(nodes) > shown {
		hosts = append(hosts, fmt.Sprintf("and %d more", len(nodes)-shown))
	}
	if len(nodes) == 1 {
		return "the host of broker " + hosts[0]
	}
	return "the hosts of brokers " + strings.Join(hosts, ", ")
}
