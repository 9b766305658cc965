package pinterest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
)

// maxExplainedFolders bounds the search of a bucket that may hold anything.
const maxExplainedFolders = 200

// explainLayout says what a bucket is, if no cluster was found in it.
func explainLayout(ctx context.Context, reader Reader) error {
	var example string
	// Deepest first, since a segment lies some levels down.
	for folders, listed := []string{""}, 0; len(folders) > 0 && listed < maxExplainedFolders; listed++ {
		folder := folders[len(folders)-1]
		folders = folders[:len(folders)-1]
		for object, err := range reader.ListFolder(ctx, folder) {
			switch _, suffix := parseSegment(object.Key); {
			case err != nil:
				return err
			case object.Key == folder+layout.CatalogPrefix:
				return fmt.Errorf("it is a Sediment archive (it has %s); copy that with 'sediment copy'", object.Key)
			case isFolder(object.Key):
				folders = append(folders, object.Key)
			case suffix == layout.LogSuffix:
				return explainSegment(object.Key)
			default:
				example = cmp.Or(example, object.Key)
			}
		}
	}
	if example == "" {
		return errors.New("it is empty: check the bucket and prefix")
	}
	return unknownLayout(example)
}

// explainSegment is for a segment that lies at the wrong depth.
func explainSegment(key string) error {
	folders := strings.Split(path.Dir(key), "/")
	_, inPartition := parsePartition(folders[len(folders)-1])
	switch {
	case folders[0] == "." || inPartition && len(folders) == 1:
		// Segments under another entropy prefix would be missed.
		return fmt.Errorf("it lies inside one cluster's folder (it has %s); "+
			"end the URL at the uploader's base prefix, and choose with --cluster and --topic", key)
	case !inPartition:
		return unknownLayout(key)
	}
	prefix := folders[:len(folders)-2]
	if n := len(prefix); n > 0 && entropyName.MatchString(prefix[n-1]) {
		prefix = prefix[:n-1]
	}
	return fmt.Errorf("the segments lie deeper, such as %s; add the uploader's base prefix, /%s, to the URL's path",
		key, path.Join(prefix...))
}

func unknownLayout(example string) error {
	return fmt.Errorf("its layout is unknown: it has %s, and no key like [ENTROPY/]CLUSTER/TOPIC-PARTITION/%020d.log",
		example, 0)
}
