package inventory

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// peekLimit is how many foreign keys are passed over in search of one of an archive. It is one page of a listing.
const peekLimit = 1000

var entropyFolder = regexp.MustCompile(fmt.Sprintf(`^[01]{1,%d}/$`, layout.MaxEntropyBits))

// Folder is the folder of one partition.
type Folder struct {
	layout.Partition
	Cluster     string
	EntropyBits int
}

// Prefix returns the prefix of the folder's objects.
func (f Folder) Prefix() string { return layout.Dir(f.Cluster, f.EntropyBits, f.Partition) }

// parseFolder is the inverse of [Folder.Prefix].
func parseFolder(prefix string) (f Folder, ok bool) {
	parts := strings.Split(strings.TrimSuffix(prefix, "/"), "/")
	if len(parts) == 5 && entropyFolder.MatchString(parts[0]+"/") {
		f.EntropyBits, parts = len(parts[0]), parts[1:]
	}
	if len(parts) != 4 {
		return f, false
	}
	index, err := strconv.ParseUint(parts[3], 10, 30)
	f.Cluster, f.Partition = parts[0], layout.Partition{Topic: parts[1], TopicID: parts[2], Index: int32(index)}
	legal := err == nil && layout.CheckCluster(f.Cluster) == nil && layout.CheckTopic(f.Topic, f.TopicID) == nil
	return f, legal && f.Prefix() == prefix
}

// parseKey returns the folder of a key that Sediment may have written.
func parseKey(key string) (Folder, bool) {
	split := strings.LastIndexByte(key, '/') + 1
	if _, ours := layout.Generation(key[split:]); !ours && key[split:] != layout.ManifestName {
		return Folder{}, false
	}
	return parseFolder(key[:split])
}

// Peek returns the first key under prefix that is of the named archive, or "". It takes one request.
func Peek(ctx context.Context, s store.Store, cluster, prefix string) (string, error) {
	seen := 0
	for object, err := range s.List(ctx, prefix) {
		if err != nil {
			return "", fmt.Errorf("list %s: %w", prefix, err)
		}
		if folder, ours := parseKey(object.Key); ours && folder.Cluster == cluster {
			return object.Key, nil
		}
		seen++
		if seen == peekLimit {
			break
		}
	}
	return "", nil
}
