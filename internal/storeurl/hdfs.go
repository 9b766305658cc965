package storeurl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/webhdfs"
)

const (
	schemeHDFS = "webhdfs"

	keyUser        = "user"
	keyPrincipal   = "principal"
	keyKeytab      = "keytab"
	keyTicketCache = "ticket_cache"
	keyTokenFile   = "token_file"
)

var (
	hdfsKeys = []string{keyUser, keyPrincipal, keyKeytab, keyTicketCache, keyTokenFile, keyCAFile}
	// hdfsURL cuts out the NameNodes, since net/url takes no list of hosts.
	hdfsURL  = regexp.MustCompile(`(?s)^(?i:(hdfs|s?webhdfs)):(?://([^/?#]*))?(.*)$`)
	nameNode = regexp.MustCompile(`^(?:([\w.-]+)|\[([0-9a-fA-F:.]+)\])(?::(\d+))?$`)
	// hdfsValue is a user, a principal or a path, and tokenText a token that was pasted in place of its file.
	hdfsValue = regexp.MustCompile(`^[\w.:/@$%-]+$`)
	tokenText = regexp.MustCompile(`^[\w=-]{60,}$`)

	errHDFSForm = errors.New("write webhdfs://host:9870/path, or swebhdfs://host:9871/path for TLS, " +
		"with the NameNode's HTTP port, and commas between several NameNodes")
)

func parseHDFS(rawURL string) (location, error) {
	parts := hdfsURL.FindStringSubmatch(rawURL)
	scheme, hosts := strings.ToLower(parts[1]), parts[2]
	rest, err := url.Parse("//host" + parts[3])
	switch {
	case strings.Contains(hosts, "@"):
		return location{}, errors.New("give the user as ?user=NAME; HDFS takes no password")
	case scheme == "hdfs", hosts == "":
		return location{}, errHDFSForm
	case err != nil: // Its text quotes the URL.
		return location{}, errors.New("it is malformed")
	case strings.Contains(rawURL, "#"):
		return location{}, errors.New("write # as %23")
	}
	c := &webhdfs.Config{TLS: scheme != schemeHDFS, Path: "/" + strings.Trim(rest.Path, "/")}
	c.NameNodes, err = parseNameNodes(hosts, c.TLS)
	if err == nil {
		err = cmp.Or(checkHDFSPath(c.Path), readHDFSOptions(rest.RawQuery, c))
	}
	cluster := strings.Join(slices.Sorted(slices.Values(c.NameNodes)), ",")
	return location{scheme: schemeHDFS, bucket: cluster, path: c.Path, hdfs: c}, err
}

func parseNameNodes(hosts string, tls bool) (addresses []string, _ error) {
	usualPort := "9870"
	if tls {
		usualPort = "9871"
	}
	for host := range strings.SplitSeq(hosts, ",") {
		parts := nameNode.FindStringSubmatch(host)
		if parts == nil {
			return nil, errHDFSForm
		}
		port := cmp.Or(parts[3], usualPort)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New("a port must be from 1 to 65535")
		}
		address := net.JoinHostPort(strings.ToLower(parts[1]+parts[2]), port)
		if slices.Contains(addresses, address) {
			return nil, fmt.Errorf("it names %s twice", address)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func checkHDFSPath(path string) error {
	switch {
	case path == "/":
		return errors.New("name a directory of HDFS after the port, such as /data/kafka")
	case path == "/." || !fs.ValidPath(path[1:]) || strings.Contains(path, ":"):
		return errors.New(`the path has a colon, or an empty, "." or ".." component`)
	case strings.HasPrefix(path+"/", "/webhdfs/v1/"):
		return errors.New("leave /webhdfs/v1 out of the path")
	}
	return nil
}

func readHDFSOptions(rawQuery string, c *webhdfs.Config) error {
	query, err := parseQuery(rawQuery, hdfsKeys)
	if err != nil {
		return err
	}
	c.User, c.CAFile, c.TokenFile = query.Get(keyUser), query.Get(keyCAFile), query.Get(keyTokenFile)
	c.Principal, c.Keytab, c.TicketCache = query.Get(keyPrincipal), query.Get(keyKeytab), query.Get(keyTicketCache)
	if tokenText.MatchString(c.TokenFile) {
		return errors.New("token_file is the path of a file, not the token itself")
	}
	return c.Check()
}

// isPlainHDFSPair reports whether a parameter is HDFS's, and surely no secret.
func isPlainHDFSPair(key, value string) bool {
	return slices.Contains(hdfsKeys, key) && hdfsValue.MatchString(value) && !tokenText.MatchString(value)
}

func openHDFS(ctx context.Context, c webhdfs.Config, o Options) (store.Store, error) {
	c.CreateBucket, c.MaxMemory = o.CreateBucket, o.MaxMemory
	return webhdfs.Open(ctx, c)
}
