package config

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

const plaintext, defaultPort = "PLAINTEXT", "9092"

// A listener is one NAME://HOST:PORT. Kafka folds the name to upper case.
type listener struct{ name, address string }

// addLegacyListeners spells port, host.name and their advertised forms as the
// listeners that Kafka before 3.0 makes of them. Later releases ignore those keys,
// so they count only where nothing newer is set. Beside listeners, Kafka 2.8 would
// still advertise them, but a listener's own address reaches it just as well.
func (c brokerConfig) addLegacyListeners() error {
	if c["listeners"] != "" || c["process.roles"] != "" {
		return nil
	}
	port := cmp.Or(c["port"], defaultPort)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("port is %q, which is not a port number", port)
	}
	toListener := func(host, port string) string {
		return plaintext + "://" + net.JoinHostPort(strings.Trim(host, "[]"), port)
	}
	c["listeners"] = toListener(c["host.name"], port)
	c["advertised.listeners"] = cmp.Or(c["advertised.listeners"],
		toListener(cmp.Or(c["advertised.host.name"], c["host.name"]), cmp.Or(c["advertised.port"], port)))
	return nil
}

// address chooses where a client beside the broker can reach it with this security protocol.
func (c brokerConfig) address(protocol string) (string, error) {
	if err := c.addLegacyListeners(); err != nil {
		return "", err
	}
	chosen, err := c.listener(protocol)
	if err != nil {
		return "", err
	}
	// Clients go on to the advertised address in any case, so that comes first.
	for _, l := range append(parseListeners(c["advertised.listeners"]), chosen) {
		host, port, ok := splitAddress(l.address)
		if l.name != chosen.name || !ok || port == 0 {
			continue
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "localhost"
		}
		return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
	}
	return "", fmt.Errorf("listener %s has no fixed HOST:PORT, but %q", chosen.name, chosen.address)
}

// listener prefers the listener that brokers use among themselves,
// which is sure to be reachable from a broker's machine.
func (c brokerConfig) listener(protocol string) (listener, error) {
	listeners := cmp.Or(c["listeners"], plaintext+"://:"+defaultPort)
	controllers := splitList(strings.ToUpper(c["controller.listener.names"]))
	usable := slices.DeleteFunc(parseListeners(listeners), func(l listener) bool {
		return slices.Contains(controllers, l.name) || c.protocol(l.name) != protocol
	})
	if len(usable) == 0 {
		return listener{}, fmt.Errorf("listeners=%s has no %s listener for clients", listeners, protocol)
	}
	interBroker := strings.ToUpper(c["inter.broker.listener.name"])
	return usable[max(0, slices.IndexFunc(usable, func(l listener) bool { return l.name == interBroker }))], nil
}

func (c brokerConfig) protocol(name string) string {
	for _, pair := range splitList(strings.ToUpper(c["listener.security.protocol.map"])) {
		if key, protocol, _ := strings.Cut(pair, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(protocol)
		}
	}
	return name
}

func parseListeners(text string) []listener {
	var listeners []listener
	for _, item := range splitList(text) {
		name, address, _ := strings.Cut(item, "://")
		listeners = append(listeners, listener{strings.ToUpper(name), address})
	}
	return listeners
}
