package webhdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/user"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/clientconfig/kerberos"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const (
	userParam     = "user.name"
	tokenParam    = "delegation"
	sessionCookie = "hadoop.auth"
)

var errWantsKerberos = errors.New("the cluster asks for Kerberos")

// signIn tells a NameNode who asks: by a token, or else by Kerberos, or else by a name that HDFS believes.
type signIn struct {
	user      string
	tokenFile *remote.Rotating[string]
	// chosen is false if the settings name no way to sign in. A cluster that asks for Kerberos then gets kinit's ticket.
	chosen bool
	log    zerolog.Logger

	mu       sync.Mutex
	kerberos *kerberos.Mechanism
	// sessions has the cookie that each host:port gave for a ticket, which spares it the checking of more.
	sessions map[string]string
}

// newSignIn also returns what a user who is denied should check.
func newSignIn(ctx context.Context, c Config) (s *signIn, hint string, err error) {
	s = &signIn{chosen: true, log: *zerolog.Ctx(ctx), sessions: map[string]string{}}
	const mayUse = " may use the directory: hdfs dfs -ls -d"
	switch {
	case c.Keytab != "", c.TicketCache != "":
		err = s.useKerberos(kerberos.Login{Principal: c.Principal, Keytab: c.Keytab, TicketCache: c.TicketCache})
		if err != nil {
			return nil, "", denied(err)
		}
		return s, "the Kerberos credentials, and that their user" + mayUse, nil
	case c.TokenFile != "":
		s.tokenFile, err = remote.NewRotating(ctx, c.TokenFile, parseTokenFile)
		if err != nil {
			return nil, "", denied(fmt.Errorf("read the token file: %w", err))
		}
		return s, "the token in " + c.TokenFile + ", and that its owner" + mayUse, nil
	}
	s.user, s.chosen = cmp.Or(c.User, os.Getenv("HADOOP_USER_NAME")), c.User != ""
	if s.user == "" {
		current, err := user.Current()
		if err != nil {
			return nil, "", errors.New("this process's user has no name; add user=NAME to the URL")
		}
		s.user = current.Username
	}
	return s, "how the URL signs in (user, keytab, ticket_cache or token_file), and that this user" + mayUse, nil
}

func (s *signIn) useKerberos(login kerberos.Login) error {
	login.Service, login.Config = kerberos.HTTPService, kerberos.ConfigPath()
	mechanism, err := kerberos.New(login, s.log)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kerberos = cmp.Or(s.kerberos, mechanism)
	return nil
}

func (s *signIn) state(host string) (_ *kerberos.Mechanism, session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kerberos, s.sessions[host]
}

func (s *signIn) usesKerberos() bool {
	mechanism, _ := s.state("")
	return mechanism != nil
}

func (s *signIn) sign(request *http.Request) error {
	switch mechanism, session := s.state(request.URL.Host); {
	case request.URL.Query().Has(tokenParam):
	case s.tokenFile != nil:
		setParam(request, tokenParam, s.tokenFile.Get())
	case mechanism == nil:
		setParam(request, userParam, s.user)
	case session != "":
		request.Header.Set("Cookie", session)
	default:
		header, err := mechanism.Negotiate(request.Context(), request.URL.Hostname())
		if err != nil && !errors.Is(err, kerberos.ErrNoKDC) {
			return denied(err)
		}
		request.Header.Set("Authorization", header)
		return err
	}
	return nil
}

func setParam(request *http.Request, key, value string) {
	query := request.URL.Query()
	query.Set(key, value)
	request.URL.RawQuery = query.Encode()
}

// observe sees each answer to a request that was signed. again means that the request was
// refused, and would be signed in a better way now. An error says why there is none.
func (s *signIn) observe(request *http.Request, response *http.Response) (again bool, _ error) {
	refused := response.StatusCode == http.StatusUnauthorized
	wantsKerberos := refused && strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Negotiate")
	switch {
	case refused && request.Header.Get("Cookie") != "":
		s.setSession(request.URL.Host, "")
		return true, nil
	case request.Header.Get("Authorization") != "":
		s.setSession(request.URL.Host, sessionOf(response))
	case wantsKerberos && request.URL.Query().Has(userParam):
		const ways = "give the URL principal and keytab, ticket_cache or token_file"
		if s.chosen {
			return false, remote.WithAdvice(denied(errWantsKerberos), ways+", in place of user")
		}
		if err := s.useKerberos(kerberos.Login{TicketCache: kerberos.DefaultTicketCache()}); err != nil {
			return false, remote.WithAdvice(denied(fmt.Errorf("%w: %w", errWantsKerberos, err)), "without kinit, "+ways)
		}
		return true, nil
	}
	return false, nil
}

func (s *signIn) setSession(host, session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[host] = session
}

// sessionOf returns a Cookie header, or "".
func sessionOf(response *http.Response) string {
	for _, cookie := range response.Cookies() {
		if cookie.Name == sessionCookie && cookie.Value != "" {
			return (&http.Cookie{Name: cookie.Name, Value: cookie.Value, Quoted: true}).String()
		}
	}
	return ""
}

// deniedError is a failure to sign in that no retry would mend.
type deniedError struct{ cause error }

func denied(cause error) error { return &deniedError{cause} }

func (e *deniedError) Error() string { return fmt.Sprintf("%v: %v", store.ErrDenied, e.cause) }

func (*deniedError) Unwrap() error { return remote.NewStatusError(http.StatusUnauthorized) }
