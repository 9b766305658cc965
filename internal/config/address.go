package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var hostName = regexp.MustCompile(`^[\w.-]*$`)

// splitAddress checks HOST:PORT. The host may be empty, and the port zero.
func splitAddress(text string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return "", 0, false
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return "", 0, false
	}
	port, err = strconv.ParseUint(digits, 10, 16)
	return host, port, err == nil
}

func parseBrokers(text string) ([]string, error) {
	brokers := splitList(text)
	for i, item := range brokers {
		var err error
		if brokers[i], err = parseBroker(item); err != nil {
			return nil, err
		}
	}
	return brokers, nil
}

// parseBroker also takes PLAINTEXT://HOST:PORT, as Kafka's own clients do.
func parseBroker(text string) (string, error) {
	if strings.Contains(text, "@") {
		// Not quoted, because it may hold a password.
		return "", errors.New("a broker's address takes no user name or password; write HOST:PORT")
	}
	address := text
	if scheme, rest, ok := strings.Cut(text, "://"); ok && strings.EqualFold(scheme, plaintext) {
		address = rest
	}
	if host, port, ok := splitAddress(address); !ok || host == "" || port == 0 {
		return "", fmt.Errorf("%q is not HOST:PORT; "+
			"write addresses like kafka-1:9092 or [::1]:9092, with commas between them", text)
	}
	return address, nil
}

func parseListen(text string) (string, error) {
	// Tools that read YAML 1.1 and write it back turn off into false.
	if text == "" || strings.EqualFold(text, "off") || strings.EqualFold(text, "false") {
		return "", nil
	}
	if _, _, ok := splitAddress(text); !ok {
		return "", fmt.Errorf("%q is not HOST:PORT; write an address like 127.0.0.1:9308, or off", text)
	}
	return text, nil
}
