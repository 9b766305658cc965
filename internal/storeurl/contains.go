package storeurl

import (
	"path/filepath"
	"strings"
)

// Contains reports whether the store at inner is the one at outer, or lies
// under it. It goes by the URLs, so it cannot see that two endpoints are one server.
func Contains(outer, inner string) bool {
	a, errA := parse(outer)
	b, errB := parse(inner)
	sameServer := strings.TrimSuffix(a.endpoint, "/") == strings.TrimSuffix(b.endpoint, "/")
	if errA != nil || errB != nil || a.scheme != b.scheme || a.bucket != b.bucket || !sameServer {
		return false
	}
	if a.scheme == schemeFile {
		a.path, b.path = resolve(a.path), resolve(b.path)
	}
	relative, err := filepath.Rel("/"+a.path, "/"+b.path)
	return err == nil && filepath.IsLocal(relative)
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	path, _ = filepath.Abs(path) // it fails only without a working directory, and the store then fails too
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}
