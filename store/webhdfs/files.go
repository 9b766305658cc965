package webhdfs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// The archive is as private as the broker's logs should be.
const (
	dirMode  = "750"
	fileMode = "640"
)

// fileSystem is all that the store needs of HDFS. Paths are relative to the store's directory. Each
// method makes one attempt, and a path that leads nowhere gives [store.ErrNotFound].
type fileSystem interface {
	status(ctx context.Context, path string) (file, error)
	// list returns the first files of dir whose names come after the given one, as they were at one instant.
	list(ctx context.Context, dir, after string) (files []file, more bool, _ error)
	open(ctx context.Context, path string, span remote.Span) (body io.ReadCloser, size int64, _ error)
	// create makes a new file, and its directories. The file shows before its content.
	create(ctx context.Context, path string, c content) error
	// replace renames a file in one step, over any that is there.
	replace(ctx context.Context, from, to string) error
	// remove deletes a file or an empty directory.
	remove(ctx context.Context, path string) error
	makeRoot(ctx context.Context) error
}

// file is a file or directory. The zero value is none.
type file struct {
	name string
	// id rises with each file that the NameNode makes, and is never used again.
	id       int64
	size     int64
	modified int64
	isDir    bool
	children int
}

// version includes the time, since ids do repeat in another cluster, or in one that was put back from a backup.
func (f file) version() store.Version {
	if f.id == 0 || f.isDir {
		return store.Absent
	}
	return store.Version(fmt.Sprintf("%d-%d", f.id, f.modified))
}

type content struct {
	body io.Reader
	// size is negative if it is not known, and blockSize is zero for the cluster's.
	size, blockSize int64
}

// refusal is an error that is not retried, for a request that HDFS has answered well.
func refusal(kind error, reason string) error {
	return &remote.StatusError{Status: http.StatusOK, Kind: kind, Reason: reason}
}

// directory is the fileSystem under one directory of a cluster.
type directory struct {
	client *client
	root   string
}

type fileStatus struct {
	PathSuffix       string `json:"pathSuffix"`
	Type             string `json:"type"`
	FileID           int64  `json:"fileId"`
	Length           int64  `json:"length"`
	ModificationTime int64  `json:"modificationTime"`
	ChildrenNum      int    `json:"childrenNum"`
}

func (s fileStatus) file() (file, error) {
	if s.FileID <= 0 {
		return file{}, refusal(nil, "without a file's id, which conditional writes need; name the NameNodes themselves")
	}
	return file{
		name: s.PathSuffix, id: s.FileID, size: s.Length, modified: s.ModificationTime,
		isDir: s.Type == "DIRECTORY", children: s.ChildrenNum,
	}, nil
}

func (d directory) absolute(relative string) string { return path.Join(d.root, relative) }

func (d directory) status(ctx context.Context, path string) (file, error) {
	var answer struct{ FileStatus fileStatus }
	if err := d.client.call(ctx, http.MethodGet, "GETFILESTATUS", d.absolute(path), nil, &answer); err != nil {
		return file{}, missingIfThroughFile(err)
	}
	return answer.FileStatus.file()
}

func (d directory) list(ctx context.Context, dir, after string) (files []file, more bool, _ error) {
	var answer struct {
		DirectoryListing *struct {
			PartialListing struct {
				FileStatuses struct{ FileStatus []fileStatus }
			}
			RemainingEntries int64
		}
	}
	params := url.Values{"startafter": {after}}
	if err := d.client.call(ctx, http.MethodGet, "LISTSTATUS_BATCH", d.absolute(dir), params, &answer); err != nil {
		return nil, false, missingIfThroughFile(err)
	}
	if answer.DirectoryListing == nil {
		return nil, false, notWebHDFS(http.StatusOK)
	}
	for _, status := range answer.DirectoryListing.PartialListing.FileStatuses.FileStatus {
		f, err := status.file()
		if err != nil {
			return nil, false, err
		}
		files = append(files, f)
	}
	return files, answer.DirectoryListing.RemainingEntries > 0, nil
}

func (d directory) open(ctx context.Context, path string, span remote.Span) (io.ReadCloser, int64, error) {
	return d.client.open(ctx, d.absolute(path), span.Offset, span.Length)
}

func (d directory) create(ctx context.Context, path string, c content) error {
	// Without SYNC_BLOCK, a closed file is only in the DataNodes' memory.
	params := url.Values{"createflag": {"CREATE,SYNC_BLOCK"}, "createparent": {"true"}, "permission": {fileMode}}
	if c.blockSize > 0 {
		params.Set("blocksize", strconv.FormatInt(c.blockSize, 10))
	}
	err := d.client.create(ctx, d.absolute(path), params, c.body, c.size)
	// A DataNode passes these two on without their classes.
	switch e, ok := errors.AsType[*remoteException](err); {
	case ok && strings.Contains(e.Message, "maximum path component name limit"):
		return &remote.StatusError{Status: http.StatusForbidden, Reason: fmt.Sprintf(
			"since a name is too long for dfs.namenode.fs-limits.max-component-length, of which a write takes %d bytes",
			len(tempOf("", newTempID(conditional))))}
	case ok && strings.Contains(e.Message, "directory item limit"):
		return &remote.StatusError{Status: http.StatusForbidden, Kind: store.ErrFull, Reason: e.Message}
	}
	return err
}

func (d directory) replace(ctx context.Context, from, to string) error {
	params := url.Values{"destination": {d.absolute(to)}, "renameoptions": {"OVERWRITE"}}
	var answer json.RawMessage
	err := d.client.call(ctx, http.MethodPut, "RENAME", d.absolute(from), params, &answer)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset == 0 {
		return nil // A NameNode's answer is empty.
	}
	if err == nil { // Only the older rename, which replaces nothing, answers with true or false.
		return refusal(nil, "and ignores renameoptions, as HttpFS does; name the NameNodes themselves")
	}
	return err
}

func (d directory) remove(ctx context.Context, path string) error {
	err := d.client.call(ctx, http.MethodDelete, "DELETE", d.absolute(path), url.Values{"recursive": {"false"}}, nil)
	if isException(err, directoryNotEmpty) {
		return refusal(store.ErrNotFound, "and the name is a directory's")
	}
	return missingIfThroughFile(err)
}

func (d directory) makeRoot(ctx context.Context) error {
	return d.client.call(ctx, http.MethodPut, "MKDIRS", d.root, url.Values{"permission": {dirMode}}, nil)
}

// missingIfThroughFile mends the error for a path that leads through a file, which HDFS reports as denied.
func missingIfThroughFile(err error) error {
	if isException(err, accessControl, parentNotDirectory) && strings.Contains(err.Error(), "is not a directory") {
		return refusal(store.ErrNotFound, "and the path leads through a file")
	}
	return err
}
