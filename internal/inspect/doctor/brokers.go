package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/clientconfig/kerberos"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/watcher"
)

func (c *checker) checkBrokers(ctx context.Context) Finding {
	metadata, err := c.Brokers.Metadata(ctx)
	if err != nil {
		return failed(err.Error(), connectionFix(err))
	}
	c.metadata = &metadata
	return ok("cluster id %s, with %s", metadata.ClusterID, plural(len(metadata.Brokers), "live broker"))
}

func connectionFix(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism):
		return "check sasl.mechanism, and the user and password of sasl.jaas.config, in client_config"
	case errors.Is(err, kerberos.ErrNoTicket):
		return "check the keytab and the principal in client_config with kinit -kt, and the KDCs in krb5.conf"
	case untrusted:
		return "put the brokers' authority in the ssl.truststore of client_config, " +
			"and use a host name that their certificates have"
	case network != nil && network.Op == "dial":
		return "check the host and port in brokers, that the broker runs, and that no firewall is between"
	}
	return "check that the address is a broker's listener, and that client_config has its security.protocol"
}

// nodes returns the brokers whose directories were found.
func (c *checker) nodes() (ids []int32) {
	for _, dir := range c.dirs {
		ids = append(ids, dir.NodeID)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// liveNodes leaves out controllers, whose directories a pattern can match, and brokers that are down.
func (c *checker) liveNodes() []int32 {
	return slices.DeleteFunc(c.nodes(), func(id int32) bool { return !slices.Contains(c.metadata.Brokers, id) })
}

// checkLocalBrokers asks each broker at the address that it advertises, as the agent does.
func (c *checker) checkLocalBrokers(ctx context.Context) Finding {
	if c.metadata == nil || len(c.dirs) == 0 {
		return skipped("the brokers and a log directory")
	}
	live := c.liveNodes()
	isLiteral := func(given string) bool { return !strings.ContainsAny(given, "*?[") }
	if len(live) == 0 && len(c.partitions) == 0 && !slices.ContainsFunc(c.LogDirs, isLiteral) {
		return warning("log_dir matches no live broker here, and no partitions",
			"none, if this machine has only a controller; else start the broker, or correct log_dir")
	}
	for _, id := range c.nodes() {
		hasPartitions := slices.ContainsFunc(c.partitions, func(r replica) bool { return r.node == id })
		if !slices.Contains(live, id) && (hasPartitions || len(live) == 0) {
			return failed(fmt.Sprintf("the directories are of node %d, which is not a live broker", id),
				"start that broker, or set log_dir to the directories of the one that runs here")
		}
	}
	leads := 0
	for _, id := range live {
		led := c.ledBy(id)
		if _, err := c.Brokers.Node(c.metadata.ClusterID, id).Positions(ctx, led); err != nil {
			return failed(err.Error(),
				"make the broker's advertised.listeners reachable from here, or set brokers to a listener whose address is")
		}
		if missing := c.missingFromDisk(id, led); len(missing) > 0 {
			return failed(fmt.Sprintf("broker %d leads %s, which the log directories do not hold", id, formatNames(missing)),
				"add each of the broker's log.dirs to log_dir, or set broker_config to its server.properties")
		}
		leads += len(led)
	}
	return ok("%s to archive, led by %v", plural(leads, "partition"), live)
}

func (c *checker) ledBy(id int32) (led []cluster.Partition) {
	for _, topic := range c.metadata.Topics {
		for index, leader := range topic.Leaders {
			if leader == id && c.Upload(topic.Name) {
				led = append(led, cluster.Partition{Topic: topic.Name, TopicID: topic.ID, Index: index})
			}
		}
	}
	return led
}

func (c *checker) missingFromDisk(id int32, led []cluster.Partition) (names []string) {
	onDisk := map[watcher.Name]bool{}
	for _, r := range c.partitions {
		onDisk[r.Name] = onDisk[r.Name] || r.node == id
	}
	for _, p := range led {
		if !onDisk[watcher.Name{Topic: p.Topic, Index: p.Index}] {
			names = append(names, fmt.Sprint(p.Topic, "-", p.Index))
		}
	}
	return names
}
