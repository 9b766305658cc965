// Package webhdfs is a store in a directory of HDFS, reached over WebHDFS. Every object,
// whether Put or PutIf wrote it, is a plain file at its key.
//
// # Conditional writes
//
// HDFS has no conditional write, but a NameNode does each request in one step, and gives each new file an id
// above all earlier ones. A file's id and time are its version, and the ids put a key's writers in a queue:
//
//  1. The writer makes a temporary file with a random name, beside the key's, and fills it.
//  2. It lists the key's file and its temporary files. If the key is at another version, it has lost.
//  3. If a temporary file has a lower id than its own, it waits and lists again. After a few
//     seconds it deletes the first such file, as its writer may have died, and lists again.
//  4. It renames its temporary file over the key's.
//
// No other write can land between a writer's last listing and its rename. The earlier writers' files were
// gone by that listing, and so they have nothing to rename. A later writer does not go on while it sees this
// one's file, and if it deletes that file, this rename fails. So a writer may pause anywhere, for any time,
// and no clock decides what is stored. Each attempt has a new name, so a request that arrives late or twice
// finds nothing to rename. The rename leaves no instant without a file, and no old version to prune.
//
// Put joins the same queue, with no condition, and need not wait for another Put. Delete removes the file,
// and then the conditional writes that are queued for it, so none of those lands once it has returned. One
// that lands in between brings the key back.
//
// A write is reported as done only once the NameNode's journal has it. A read has no such proof: like any
// client of HDFS, it can see a change that a failover then takes back.
package webhdfs

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// service is the store's directory as a [remote.Service].
type service struct {
	files   fileSystem
	retries remote.RetryPolicy
	// onlyDefaultBlocks is set once the cluster has refused a small block size.
	onlyDefaultBlocks atomic.Bool
}

// Open returns the store, after checking that its directory is there.
func Open(ctx context.Context, c Config) (store.Store, error) {
	client, err := newClient(ctx, c)
	if err != nil {
		return nil, err
	}
	relative := strings.Trim(c.Path, "/")
	if keys.Check(relative) != nil || strings.Contains(relative, ":") {
		return nil, fmt.Errorf(`open %s: the path %q must name a directory below the root, without colons, "." or ".."`,
			client.name, c.Path)
	}
	root := path.Join("/", relative)
	return open(ctx, directory{client: client, root: root}, remote.Config{
		Name: client.name + root, CreateBucket: c.CreateBucket, MaxMemory: c.MaxMemory, Credentials: client.credentials,
	})
}

func open(ctx context.Context, files fileSystem, c remote.Config) (store.Store, error) {
	s := &service{files: files, retries: remote.RetryPolicyOf(ctx)}
	c.DeleteBatch = deleteBatch
	objects, err := remote.Open(ctx, s, c)
	if err != nil {
		return nil, err
	}
	return &tree{Store: objects, service: s, name: c.Name}, nil
}

func (s *service) CreateBucket(ctx context.Context) error { return s.files.makeRoot(ctx) }

// List serves only to see that the store is there, and to read its clock. [tree] does the listing.
func (s *service) List(ctx context.Context, _ remote.Query) (remote.Page[store.Object], error) {
	// A name after all others makes the answer short, and still takes the permission to list.
	if _, _, err := s.files.list(ctx, "", "~"); err != nil && !errors.Is(err, store.ErrNotFound) {
		return remote.Page[store.Object]{}, err
	}
	return remote.Page[store.Object]{}, s.checkRoot(ctx)
}

// Unfinished is left to [tree] too.
func (*service) Unfinished(context.Context, remote.Query) (remote.Page[store.Upload], error) {
	return remote.Page[store.Upload]{}, errors.ErrUnsupported
}
