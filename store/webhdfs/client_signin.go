package webhdfs

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"os/user"
)

const (
	userParam  = "user.name"
	tokenParam = "delegation"
)

var errSessionEnded = errors.New("the session has ended")

// signIn is a way to tell a NameNode who asks.
type signIn interface {
	sign(*http.Request) error
	// observe sees each answer, and reports whether a refusal is worth signing the request again.
	observe(*http.Request, *http.Response) (sessionEnded bool)
}

// newSignIn also returns what a user who is denied should check.
func newSignIn(_ context.Context, c Config) (_ signIn, hint string, _ error) {
	name := cmp.Or(c.User, os.Getenv("HADOOP_USER_NAME"))
	if name == "" {
		current, err := user.Current()
		if err != nil {
			return nil, "", errors.New("this process's user has no name; add user=NAME to the URL")
		}
		name = current.Username
	}
	return simpleSignIn(name), "that the user " + name + " may use the directory", nil
}

// simpleSignIn is a user's name, which HDFS believes.
type simpleSignIn string

func (name simpleSignIn) sign(request *http.Request) error {
	setParam(request, userParam, string(name))
	return nil
}

func (simpleSignIn) observe(*http.Request, *http.Response) bool { return false }

func setParam(request *http.Request, key, value string) {
	query := request.URL.Query()
	query.Set(key, value)
	request.URL.RawQuery = query.Encode()
}
