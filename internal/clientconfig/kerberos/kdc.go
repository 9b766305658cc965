package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// tickets are all that signing in to one server takes.
type tickets struct {
	cache   *credentials.CCache
	expires time.Time
}

// newClient reads the files as they are now, and connects to nothing. granted is the ticket cache's
// ticket-granting ticket, and nil with a keytab.
func (l Login) newClient() (_ *client.Client, granted *messages.KDCRepFields, _ error) {
	conf, err := readConfig(l.Config)
	if err != nil {
		return nil, nil, err
	}
	conf.LibDefaults.DefaultTGSEnctypeIDs = aesTypes
	if l.TicketCache == "" {
		cl, err := l.keytabClient(conf)
		return cl, nil, err
	}
	granted, err = readTicketCache(l.TicketCache)
	if err != nil {
		return nil, nil, err
	}
	cl := client.NewWithKeytab(granted.CName.PrincipalNameString(), granted.CRealm, keytab.New(), conf)
	return cl, granted, nil
}

func (l Login) keytabClient(conf *config.Config) (*client.Client, error) {
	name, realm, _ := strings.Cut(l.Principal, "@")
	realm = cmp.Or(realm, conf.LibDefaults.DefaultRealm)
	if realm == "" {
		return nil, fmt.Errorf("the principal has no @REALM, and %s has no default_realm; add either", l.Config)
	}
	keys, keyTypes, err := readKeytab(l.Keytab, name+"@"+realm)
	if err != nil {
		return nil, err
	}
	listed := slices.ContainsFunc(conf.Realms, func(r config.Realm) bool { return r.Realm == realm })
	if !listed && !conf.LibDefaults.DNSLookupKDC {
		return nil, fmt.Errorf("%s names no kdc for the realm %s; add one under [realms]", l.Config, realm)
	}
	// The KDC answers under the first type that it has a key for. The others are for the session key.
	others := slices.DeleteFunc(slices.Clone(aesTypes), func(kind int32) bool { return slices.Contains(keyTypes, kind) })
	conf.LibDefaults.DefaultTktEnctypeIDs = slices.Concat(keyTypes, others)
	// Active Directory does not answer the negotiation of FAST.
	return client.NewWithKeytab(name, realm, keys, conf, client.DisablePAFXFAST(true)), nil
}

// fetch does what kinit and kvno do. It makes the exchanges itself, because gokrb5's
// Login starts a goroutine that renews with the old keys, and tells no ticket's end.
func (l Login) fetch(host string) (*tickets, error) {
	cl, granted, err := l.newClient()
	if err != nil {
		return nil, err
	}
	defer cl.Destroy()
	name, realm := cl.Credentials.CName(), cl.Credentials.Realm()
	l.Principal = cmp.Or(l.Principal, name.PrincipalNameString()) // for errors
	if granted == nil {
		granted, err = l.signIn(cl)
		if err != nil {
			return nil, err
		}
	}
	path := []string{l.Service + "/" + host}
	if other := cl.Config.ResolveRealm(host); other != "" && other != realm {
		path = []string{"krbtgt/" + other, path[0]}
	}
	replies := []messages.KDCRepFields{*granted}
	for _, service := range path {
		last := replies[len(replies)-1]
		_, asked, _ := strings.Cut(last.Ticket.SName.PrincipalNameString(), "/")
		_, reply, err := cl.TGSREQGenerateAndExchange(types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, service),
			asked, last.Ticket, last.DecryptedEncPart.Key, false)
		if err != nil {
			return nil, l.explain(err, asked, service)
		}
		replies = append(replies, reply.KDCRepFields)
	}
	return newTickets(name, realm, replies)
}

func (l Login) signIn(cl *client.Client) (*messages.KDCRepFields, error) {
	realm := cl.Credentials.Realm()
	request, err := messages.NewASReqForTGT(realm, cl.Config, cl.Credentials.CName())
	if err != nil {
		return nil, err
	}
	granted, err := cl.ASExchange(realm, request, 0)
	if err != nil {
		return nil, l.explain(err, realm, "krbtgt/"+realm)
	}
	return &granted.KDCRepFields, nil
}

// newTickets leaves out the start times, which lie in the future if the KDC's clock is ahead.
func newTickets(name types.PrincipalName, realm string, replies []messages.KDCRepFields) (*tickets, error) {
	t := &tickets{cache: &credentials.CCache{}, expires: replies[len(replies)-1].DecryptedEncPart.EndTime}
	t.cache.DefaultPrincipal.PrincipalName, t.cache.DefaultPrincipal.Realm = name, realm
	for _, reply := range replies {
		ticket, err := reply.Ticket.Marshal()
		if err != nil {
			return nil, err
		}
		details := reply.DecryptedEncPart
		c := &credentials.Credential{Ticket: ticket, Key: details.Key, AuthTime: details.AuthTime, EndTime: details.EndTime}
		c.Server.PrincipalName = reply.Ticket.SName
		t.cache.Credentials = append(t.cache.Credentials, c)
	}
	return t, nil
}

// explain goes by the text, which is all that gokrb5 keeps of the KDC's error code.
func (l Login) explain(err error, realm, service string) error {
	has := func(text string) bool { return strings.Contains(err.Error(), text) }
	failure, _ := errors.AsType[krberror.Krberror](err)
	switch {
	case failure.RootCause == krberror.NetworkingError:
		return fmt.Errorf("%w of %s can be reached; check that one runs, and the kdc lines of %s: %w",
			ErrNoKDC, realm, l.Config, err)
	case has("KDC_ERR_C_PRINCIPAL_UNKNOWN"):
		return fmt.Errorf("the KDC of %s does not know the principal %s; create it, or correct the principal",
			realm, l.Principal)
	case has("KDC_ERR_S_PRINCIPAL_UNKNOWN") && l.Service == HTTPService:
		return fmt.Errorf("the KDC of %s does not know the service %s; "+
			"give the server by the host name that its principal has, which is usually the full one", realm, service)
	case has("KDC_ERR_S_PRINCIPAL_UNKNOWN"):
		return fmt.Errorf("the KDC of %s does not know the service %s; check sasl.kerberos.service.name, "+
			"and give the brokers by the host names that their principals have", realm, service)
	case has("KRB_AP_ERR_SKEW"), has("clock skew"):
		return fmt.Errorf("this machine's clock is too far from that of the KDC of %s; set both right", realm)
	case has("KDC_ERR_PREAUTH_FAILED"), failure.RootCause == krberror.DecryptingError:
		return fmt.Errorf("the keytab %s does not have the current key of %s; export it again", l.Keytab, l.Principal)
	}
	return fmt.Errorf("the KDC of %s gives %s no ticket for %s: %w", realm, l.Principal, service, err)
}
