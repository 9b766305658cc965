package gateway

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/sediment-kafka/sediment/internal/relay"
)

// node is a broker and its port. The port stays open if the broker goes, since it may come back.
type node struct {
	address string
	// listener is nil while err says why.
	listener *net.TCPListener
	err      error
}

// Add records where a broker is, and opens its port unless that is open.
func (g *Gateway) Add(b relay.Broker) (port int32, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	n := g.nodes[b.ID]
	if n == nil {
		n = &node{}
		g.nodes[b.ID] = n
	}
	n.address = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	if n.listener == nil {
		n.listener, n.err = g.listen(b.ID)
		if n.err != nil {
			return 0, n.err
		}
		if g.accept != nil {
			g.accept(n)
		}
	}
	return portOf(n.listener), nil
}

func (g *Gateway) listen(id int32) (*net.TCPListener, error) {
	address := *g.options.Listen
	if address.Port != 0 {
		address.Port += 1 + int(id) - int(g.options.FirstNodeID)
	}
	if id < g.options.FirstNodeID || address.Port > math.MaxUint16 {
		return nil, fmt.Errorf("broker %d can have no port after %d; set --first-node-id to the lowest broker id", id,
			g.options.Listen.Port)
	}
	listener, err := net.ListenTCP("tcp", &address)
	if err != nil {
		return nil, fmt.Errorf("open the port for broker %d: %w; free it, or choose another --listen", id, err)
	}
	return listener, nil
}

func portOf(listener *net.TCPListener) int32 { return int32(listener.Addr().(*net.TCPAddr).Port) }

// Advertise is for [relay.Options]. It opens a new broker's port before any client hears of it.
func (g *Gateway) Advertise(reached net.Addr, b relay.Broker) relay.Broker {
	base := portOf(g.bootstrap)
	port, err := g.Add(b)
	if err != nil {
		// The broker's own address would lead around the relay, and a taken port to another program.
		g.options.OnError(err)
		port = base
	}
	host, _, _ := net.SplitHostPort(reached.String()) // a socket's address has both
	return relay.Broker{ID: b.ID, Host: cmp.Or(g.options.Host, host), Port: cmp.Or(g.options.Port, base) + port - base}
}

// Problems returns why brokers have no port.
func (g *Gateway) Problems() (problems []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(g.nodes)) {
		if err := g.nodes[id].err; err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

func (g *Gateway) setAccept(accept func(*node)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.accept = accept
	for _, n := range g.nodes {
		if n.listener != nil && accept != nil {
			accept(n)
		}
	}
}

func (g *Gateway) addressOf(n *node) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return n.address
}

// anyBroker returns the seeds in turn, and then the brokers that may have replaced them.
func (g *Gateway) anyBroker() []string {
	return g.brokersFrom(int(g.nextSeed.Add(1) % uint32(len(g.options.Seeds))))
}

func (g *Gateway) brokersFrom(firstSeed int) []string {
	addresses := slices.Concat(g.options.Seeds[firstSeed:], g.options.Seeds[:firstSeed])
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, n := range g.nodes {
		if !slices.Contains(addresses, n.address) {
			addresses = append(addresses, n.address)
		}
	}
	return addresses
}
