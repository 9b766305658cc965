package webhdfs

import (
	"crypto/rand"
	"path"
	"strings"

	"github.com/sediment-kafka/sediment/store/internal/keys"
)

// A temporary file is <name>.<id>._COPYING_, beside the file that it will become. Hadoop's
// own tools use that suffix too. The id starts with the kind of write.
const (
	tempSuffix   = "._COPYING_"
	tempIDLength = 16

	conditional   = "C"
	unconditional = "P"
)

var (
	escaper   = strings.NewReplacer("%", "%25", ":", "%3A")
	unescaper = strings.NewReplacer("%25", "%", "%3A", ":")
)

// nameOf returns the file name for one component of a key. HDFS refuses colons, and keeps
// two names for itself that a Kafka topic can have. Those, and names that look temporary,
// get a "%" at the end. Any other name that Sediment uses stays as it is.
func nameOf(component string) string {
	name := escaper.Replace(component)
	if name == ".snapshot" || name == ".reserved" || strings.HasSuffix(name, tempSuffix) {
		name += "%"
	}
	return name
}

// componentOf undoes nameOf. It is false for a name that no key has.
func componentOf(name string) (string, bool) {
	component := unescaper.Replace(strings.TrimSuffix(name, "%"))
	return component, nameOf(component) == name && keys.Check(component) == nil
}

// pathOf returns the path of a key or a folder, relative to the store's directory.
func pathOf(key string) string {
	components := strings.Split(strings.TrimSuffix(key, "/"), "/")
	for i, component := range components {
		components[i] = nameOf(component)
	}
	return strings.Join(components, "/")
}

// splitPath returns an empty directory for the store's own.
func splitPath(p string) (dir, name string) {
	dir, name = path.Split(p)
	return strings.TrimSuffix(dir, "/"), name
}

func newTempID(kind string) string { return kind + rand.Text()[:tempIDLength-len(kind)] }

// tempOf takes the name or the path of the file that is to be written.
func tempOf(target, id string) string { return target + "." + id + tempSuffix }

func parseTemp(name string) (target, id string, ok bool) {
	stem, ok := strings.CutSuffix(name, tempSuffix)
	dot := len(stem) - tempIDLength - 1
	if !ok || dot < 1 || stem[dot] != '.' || !isTempID(stem[dot+1:]) {
		return "", "", false
	}
	return stem[:dot], stem[dot+1:], true
}

func isTempID(id string) bool {
	return len(id) == tempIDLength && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}
