// Package group is a coordinator for Kafka's classic consumer groups. Members
// live in memory, and join again after a restart. Offsets live in a bbolt file.
package group

import (
	"errors"
	"sync"
	"time"
)

const (
	maxMembers  = 1000
	maxIDLength = 1024
	// maxMemberBytes bounds the subscriptions and assignments of all groups together.
	maxMemberBytes = 64 << 20

	minSession = time.Second
	maxSession = 30 * time.Minute
	// tick is how late a time-out may be noticed.
	tick = 250 * time.Millisecond
)

// ErrLimit marks a request that was refused to keep a limit.
var ErrLimit = errors.New("limit reached")

// Options describe a coordinator.
type Options struct {
	// StateDir holds the offsets. Without it they last until Close.
	StateDir string
	// Archive keeps apart the offsets of archives that share a StateDir.
	Archive string
	// MaxGroups bounds the groups with members, and also those with offsets.
	MaxGroups int
	// OnError is told the causes that an error code cannot carry.
	OnError func(error)
}

// Client is who sent a request.
type Client struct{ ID, Host string }

// Coordinator answers the requests of groups. It is safe for concurrent use.
type Coordinator struct {
	options Options
	offsets *offsets

	mu     sync.Mutex
	groups map[string]*group
	bytes  int

	stop    chan struct{}
	running sync.WaitGroup
}

// Open loads the saved offsets. Close the coordinator after its last request.
func Open(options Options) (*Coordinator, error) {
	saved, err := openOffsets(options)
	if err != nil {
		return nil, err
	}
	c := &Coordinator{options: options, offsets: saved, groups: map[string]*group{}, stop: make(chan struct{})}
	c.running.Go(c.watchDeadlines)
	return c, nil
}

// Close releases the state directory.
func (c *Coordinator) Close() error {
	close(c.stop)
	c.running.Wait()
	return c.offsets.file.close()
}

// Active returns the number of groups that have members.
func (c *Coordinator) Active() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.groups)
}

func (c *Coordinator) watchDeadlines() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-c.stop:
			return
		case <-ticker.C:
			c.expire()
		}
	}
}

func (c *Coordinator) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.groups {
		if g.expire(time.Now()) {
			c.updateSize(g)
		}
	}
}

// update runs do on a group, which is empty if it does not exist.
func (c *Coordinator) update(id string, do func(*group)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.find(id)
	do(g)
	c.updateSize(g)
}

// view is update for a do that leaves the members and their sizes as they are.
func (c *Coordinator) view(id string, do func(*group)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do(c.find(id))
}

func (c *Coordinator) find(id string) *group {
	if g := c.groups[id]; g != nil {
		return g
	}
	return &group{id: id, state: empty}
}

// updateSize counts a group's bytes, and forgets one without members.
func (c *Coordinator) updateSize(g *group) {
	c.bytes -= g.bytes
	g.bytes = 0
	for _, m := range g.members {
		g.bytes += m.size() + len(m.assignment)
	}
	c.bytes += g.bytes
	c.groups[g.id] = g
	if len(g.members) == 0 {
		delete(c.groups, g.id)
	}
}

func (c *Coordinator) hasMembers(id string) (has bool) {
	c.view(id, func(g *group) { has = len(g.members) > 0 })
	return has
}

func validID(id string) bool { return id != "" && len(id) <= maxIDLength }
