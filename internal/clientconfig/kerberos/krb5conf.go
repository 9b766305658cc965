package kerberos

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileSize stops a path that names a segment or a device by mistake, and maxFiles an include of itself.
	maxFileSize = 1 << 20
	maxFiles    = 100
)

// includedName matches the files that includedir takes, which leaves out editors' and packages' backups.
var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

// profile has the values of krb5.conf by their place, such as {"realms", "EXAMPLE.COM", "kdc"}. gokrb5's
// own parser follows no include, and fails on what Red Hat's and FreeIPA's stock files hold.
type profile struct {
	relations []relation
	files     int
}

type relation struct {
	path  []string
	value string
}

// readConfig passes over missing files in a list, as MIT Kerberos does.
func readConfig(paths string) (*config.Config, error) {
	var p profile
	var missing error
	for _, path := range filepath.SplitList(paths) {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			missing = err
		} else if err := p.read(path); err != nil {
			return nil, err
		}
	}
	if p.files == 0 {
		return nil, fmt.Errorf("find krb5.conf: %w; set KRB5_CONFIG to its path", missing)
	}
	return p.config(), nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB; check the path", path)
	}
	return data, err
}

func (p *profile) read(path string) error {
	if p.files++; p.files > maxFiles {
		return fmt.Errorf("krb5.conf includes more than %d files; does %s include itself?", maxFiles, path)
	}
	data, err := readFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return fmt.Errorf("read krb5.conf: %w", err)
	}
	return p.parse(path, string(data), p.include)
}

func (p *profile) include(directive, path string) error {
	if directive == "include" {
		return p.read(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("read krb5.conf's includedir: %w", err)
	}
	for _, entry := range entries {
		if includedName.MatchString(entry.Name()) && !entry.IsDir() {
			if err := p.read(filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// The kinds of line.
var (
	includeLine  = regexp.MustCompile(`^(include|includedir)\s+([^=\s].*)$`)
	sectionLine  = regexp.MustCompile(`^\[\s*([^\]]*?)\s*\]`)
	relationLine = regexp.MustCompile(`^([^=\s]+?)\*?\s*=\s*(.*?)(\s+[#;].*)?$`)
)

// maxDepth is far more than a section, a realm and a block in it.
const maxDepth = 16

// parse quotes no line, since the path may name a file of secrets by mistake.
func (p *profile) parse(name, text string, include func(directive, path string) error) error {
	var place []string
	for i, line := range lineEnd.Split(text, -1) {
		line = strings.TrimSpace(line)
		included, section := includeLine.FindStringSubmatch(line), sectionLine.FindStringSubmatch(line)
		switch pair := relationLine.FindStringSubmatch(line); {
		case line == "", line[0] == '#', line[0] == ';':
		case included != nil:
			if err := include(included[1], included[2]); err != nil {
				return err
			}
		case section != nil:
			place = []string{section[1]}
		case place == nil, line == "{": // text before the first section is a comment; a brace may have its own line
		case line[0] == '}' && len(place) > 1:
			place = place[:len(place)-1]
		case pair == nil, len(place) > maxDepth:
			return fmt.Errorf("%s:%d: a line of krb5.conf must be [section], name = value, name = { or }", name, i+1)
		case pair[2] == "{", pair[2] == "" && len(place) == 1 && place[0] == "realms":
			place = append(place, pair[1])
		default:
			p.relations = append(p.relations, relation{append(slices.Clone(place), pair[1]), strings.Trim(pair[2], `"`)})
		}
	}
	return nil
}

// config takes only where the KDCs are. The first of two values counts.
func (p *profile) config() *config.Config {
	c := config.New()
	c.LibDefaults.DNSLookupKDC = true // as in MIT Kerberos and Java
	kdcs := map[string][]string{}
	for _, r := range slices.Backward(p.relations) {
		switch section, name := r.path[0], r.path[1]; {
		case section == "libdefaults" && len(r.path) == 2:
			setDefault(&c.LibDefaults, name, r.value)
		case section == "domain_realm" && len(r.path) == 2:
			c.DomainRealm[strings.ToLower(name)] = r.value
		case section == "realms" && len(r.path) == 3 && r.path[2] == "kdc":
			kdcs[name] = append(kdcs[name], withPort(r.value))
		}
	}
	for realm, addresses := range kdcs {
		slices.Reverse(addresses)
		c.Realms = append(c.Realms, config.Realm{Realm: realm, KDC: addresses})
	}
	return c
}

func setDefault(defaults *config.LibDefaults, name, value string) {
	switch name {
	case "default_realm":
		defaults.DefaultRealm = value
	case "dns_lookup_kdc":
		defaults.DNSLookupKDC = slices.Contains([]string{"y", "yes", "true", "t", "1", "on"}, strings.ToLower(value))
	case "udp_preference_limit":
		if limit, err := strconv.Atoi(value); err == nil {
			defaults.UDPPreferenceLimit = max(limit, 1) // both 0 and 1 mean TCP
		}
	}
}

func withPort(address string) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), "88")
}
