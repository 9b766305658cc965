// Package pinterest reads a bucket that Pinterest's segment uploader has written. Its keys are
//
//	[<entropy>/]<cluster>/<topic>-<partition>/<base offset, 20 digits>.log
//
// and the same with .index. The objects are the brokers' own files, but nothing says which
// incarnation of a topic or which leader they are from, nor whether they were committed. So
// the package sorts a partition's segments into histories, and gives one of those to ingest.
package pinterest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// maxRequests is how many folders are listed, or segments examined, at once.
const maxRequests = 16

// Reader is the part of a store that changes nothing. It is all that this package has of a bucket.
type Reader interface {
	store.FolderLister
	GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
}

// ErrNoCluster means that the bucket has segments only of clusters other than the one that was named.
var ErrNoCluster = errors.New("no segments of cluster")

// Bucket is one cluster's part of a bucket. It is safe for concurrent use.
type Bucket struct {
	// Cluster is the name that the uploader was given for it.
	Cluster string
	// Partitions are in order of topic and index.
	Partitions []Partition

	reader    Reader
	examining *semaphore.Weighted
}

// Partition is where one partition's segments are.
type Partition struct {
	Topic string
	Index int32
	// Folders has one for each number of entropy bits that the uploader has had.
	Folders []string
}

func (p Partition) String() string { return layout.Partition{Topic: p.Topic, Index: p.Index}.String() }

// Open finds a cluster's partitions, or with no name those of the only cluster. The reader's
// keys start after the uploader's base prefix. It lists folders, and the segments of hardly any.
func Open(ctx context.Context, reader Reader, cluster string) (*Bucket, error) {
	clusters, err := findClusters(ctx, reader, cluster)
	if err == nil && len(clusters) == 0 && cluster != "" {
		clusters, err = findClusters(ctx, reader, "")
	}
	names := slices.Sorted(maps.Keys(clusters))
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, explainLayout(ctx, reader)
	case cluster != "" && names[0] != cluster:
		return nil, fmt.Errorf("it has %w %q, only of %s", ErrNoCluster, cluster, strings.Join(names, ", "))
	case len(names) > 1:
		return nil, fmt.Errorf("it has several clusters; choose one with --cluster: %s", strings.Join(names, ", "))
	}
	return &Bucket{
		Cluster: names[0], Partitions: clusters[names[0]], reader: reader, examining: semaphore.NewWeighted(maxRequests),
	}, nil
}

var (
	entropyName   = regexp.MustCompile(`^[01]+$`)
	partitionName = regexp.MustCompile(`^(.+)-(0|[1-9][0-9]*)$`)
	segmentName   = regexp.MustCompile(`^([0-9]{20})(\.log|\.index)$`)
)

func parsePartition(name string) (p Partition, ok bool) {
	match := partitionName.FindStringSubmatch(name)
	if match == nil {
		return p, false
	}
	index, err := strconv.ParseInt(match[2], 10, 32)
	return Partition{Topic: match[1], Index: int32(index)}, err == nil && layout.CheckTopic(match[1], TopicID) == nil
}

// parseSegment returns the base offset and the suffix of a .log or an .index, or no suffix.
func parseSegment(key string) (base int64, suffix string) {
	match := segmentName.FindStringSubmatch(path.Base(key))
	if match == nil || isFolder(key) {
		return 0, ""
	}
	base, err := strconv.ParseInt(match[1], 10, 64)
	if err != nil {
		return 0, ""
	}
	return base, match[2]
}

func isFolder(key string) bool { return strings.HasSuffix(key, "/") }

// findClusters returns the partitions of each cluster that has a segment. only, if set, is the one to look for.
func findClusters(ctx context.Context, reader Reader, only string) (map[string][]Partition, error) {
	top, err := subfolders(ctx, reader, []string{""})
	if err != nil {
		return nil, err
	}
	// A cluster may be called 01, or kafka-1, so a folder is tried as all that it could be.
	isEntropy := func(folder string) bool { return entropyName.MatchString(path.Base(folder)) }
	underEntropy, err := subfolders(ctx, reader, slices.DeleteFunc(slices.Clone(top), func(f string) bool { return !isEntropy(f) }))
	if err != nil {
		return nil, err
	}
	isOther := func(folder string) bool { return only != "" && path.Base(folder) != only }
	folders, err := subfolders(ctx, reader, slices.DeleteFunc(append(top, underEntropy...), isOther))
	if err != nil {
		return nil, err
	}
	clusters := groupFolders(folders)
	for name, partitions := range clusters {
		found, err := hasSegment(ctx, reader, partitions)
		if err != nil {
			return nil, err
		}
		if !found {
			delete(clusters, name)
		}
	}
	return clusters, nil
}

// groupFolders returns, by cluster, the partitions that folders are named after.
func groupFolders(folders []string) map[string][]Partition {
	slices.Sort(folders)
	byName := map[[2]string][]string{}
	for _, folder := range folders {
		cluster, partition := path.Split(path.Clean(folder))
		name := [2]string{path.Base(cluster), partition}
		byName[name] = append(byName[name], folder)
	}
	clusters := map[string][]Partition{}
	for name, folders := range byName {
		if p, ok := parsePartition(name[1]); ok {
			p.Folders = folders
			clusters[name[0]] = append(clusters[name[0]], p)
		}
	}
	for _, partitions := range clusters {
		slices.SortFunc(partitions, func(a, b Partition) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
		})
	}
	return clusters
}

// subfolders returns the folders directly under these, in any order.
func subfolders(ctx context.Context, reader Reader, parents []string) (folders []string, _ error) {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxRequests)
	for _, parent := range parents {
		group.Go(func() error {
			for object, err := range reader.ListFolder(ctx, parent) {
				switch {
				case err != nil:
					return err
				case path.Base(object.Key) == "meta.properties": // its last segments are still being written
					return fmt.Errorf("it is a broker's log directory (it has %s); copy that with --log-dir", object.Key)
				case isFolder(object.Key):
					mu.Lock()
					folders = append(folders, object.Key)
					mu.Unlock()
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return folders, err
}

func hasSegment(ctx context.Context, reader Reader, partitions []Partition) (bool, error) {
	for _, p := range partitions {
		for _, folder := range p.Folders {
			for object, err := range reader.ListFolder(ctx, folder) {
				if _, suffix := parseSegment(object.Key); err != nil || suffix == layout.LogSuffix {
					return err == nil, err
				}
			}
		}
	}
	return false, nil
}
