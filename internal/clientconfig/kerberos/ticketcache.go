package kerberos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/sediment-kafka/sediment/internal/panics"
)

// cacheType matches the start of a name such as KEYRING:persistent:1000.
var cacheType = regexp.MustCompile(`^[A-Z]+:`)

// DefaultTicketCache returns the cache that kinit fills, unless krb5.conf names another.
func DefaultTicketCache() string {
	return cmp.Or(os.Getenv("KRB5CCNAME"), fmt.Sprintf("/tmp/krb5cc_%d", os.Getuid()))
}

// readTicketCache returns the ticket-granting ticket, as the KDC gave it to kinit.
func readTicketCache(name string) (*messages.KDCRepFields, error) {
	path := strings.TrimPrefix(name, "FILE:")
	if cacheType.MatchString(path) {
		return nil, fmt.Errorf("the ticket cache %s is not a file; set KRB5CCNAME to FILE:/some/path, and run kinit", name)
	}
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the ticket cache: %w; run kinit -c FILE:%s", err, path)
	}
	granted, err := parseTicketCache(data)
	if err != nil {
		return nil, fmt.Errorf("the ticket cache %s %w; run kinit", path, err)
	}
	if end := granted.DecryptedEncPart.EndTime; time.Until(end) < expiryMargin {
		return nil, fmt.Errorf("the ticket in %s ends at %s; run kinit", path, end.UTC().Format(time.RFC3339))
	}
	return granted, nil
}

func parseTicketCache(data []byte) (*messages.KDCRepFields, error) {
	var cache credentials.CCache
	// gokrb5 would take a keytab for a cache of an ancient version.
	if !bytes.HasPrefix(data, []byte{5, 4}) || panics.Recover(func() error { return cache.Unmarshal(data) }) != nil {
		return nil, errors.New("is empty, damaged or not a ticket cache")
	}
	granted := &messages.KDCRepFields{CName: cache.GetClientPrincipalName(), CRealm: cache.GetClientRealm()}
	entry, ok := cache.GetEntry(types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+granted.CRealm))
	if !ok || granted.Ticket.Unmarshal(entry.Ticket) != nil {
		return nil, errors.New("has no ticket-granting ticket")
	}
	granted.DecryptedEncPart = messages.EncKDCRepPart{Key: entry.Key, AuthTime: entry.AuthTime, EndTime: entry.EndTime}
	return granted, nil
}
