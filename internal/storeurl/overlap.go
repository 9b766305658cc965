package storeurl

import (
	"path"
	"path/filepath"
	"strings"
)

// Within reports whether inner names the same place as outer, or a place inside it. It makes no
// request, so it misses a server that has two names. Its error is that of a URL that is wrong.
func Within(inner, outer string) (bool, error) {
	in, err := parse(inner)
	if err != nil {
		return false, err
	}
	out, err := parse(outer)
	if err != nil {
		return false, err
	}
	inServer, inPath := in.split()
	outServer, outPath := out.split()
	return inServer == outServer && strings.HasPrefix(inPath, outPath), nil
}

// split returns what chooses the bucket, and the path in it with a final slash.
func (at location) split() (server location, folder string) {
	server = location{scheme: at.scheme, bucket: at.bucket, endpoint: strings.TrimSuffix(at.endpoint, "/")}
	if at.scheme == schemeAzure { // A container's name is unique only in its account, which the credentials can name.
		server.account, server.credentialsFile = at.account, at.credentialsFile
	}
	folder = at.path
	if at.scheme == schemeFile {
		folder = filepath.ToSlash(realPath(at.path))
	}
	return server, strings.TrimSuffix(path.Join("/", folder), "/") + "/"
}

// realPath follows the symbolic links in as much of a path as exists.
func realPath(name string) string {
	name, _ = filepath.Abs(name) // without a working directory, the store does not open either
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(realPath(parent), filepath.Base(name))
	}
	return name
}
