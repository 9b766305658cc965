package file

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/store"
)

// A temporary file is the file <key>.<id>.unfinished, which becomes the object once it
// is whole and on disk.
const (
	tempSuffix   = ".unfinished"
	tempIDLength = 16
	// Each lost race means that a Delete pruned the directory just then, so
	// this many in a row means that something else is wrong.
	createAttempts = 100
)

func tempName(upload store.Upload) string { return upload.Key + "." + upload.ID + tempSuffix }

func parseTempName(name string) (store.Upload, bool) {
	stem, ok := strings.CutSuffix(name, tempSuffix)
	dot := len(stem) - tempIDLength - 1
	if !ok || dot < 1 || stem[dot] != '.' {
		return store.Upload{}, false
	}
	upload := store.Upload{Key: stem[:dot], ID: stem[dot+1:]}
	return upload, !strings.Contains(upload.ID, "/") && checkKey(upload.Key) == nil
}

// write has fill write a temporary file, and publish give it the key's name.
func write(root *os.Root, key string, fill func(*os.File) error, publish func(temp string) error) error {
	temp := tempName(store.Upload{Key: key, ID: rand.Text()[:tempIDLength]})
	f, err := create(root, temp)
	if err != nil {
		return err
	}
	err = fill(f)
	if err == nil {
		err = f.Sync()
	}
	err = errors.Join(err, f.Close())
	if err == nil {
		err = publish(temp)
	}
	if _, unnamed := errors.AsType[*os.LinkError](err); unnamed && errors.Is(err, fs.ErrNotExist) {
		err = store.ErrAborted // Only Abort removes another's temporary file.
	}
	_ = root.Remove(temp) // If it stays, it is listed as unfinished.
	if err != nil {
		prune(root, key)
		return err
	}
	return syncParents(root, key)
}

func create(root *os.Root, name string) (f *os.File, err error) {
	for range createAttempts {
		f, err = root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		err = root.MkdirAll(path.Dir(name), dirMode)
		if err == nil {
			err = fs.ErrNotExist
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return f, err
}

// syncParents goes all the way up, because another writer may have made a
// directory and not yet synced it. One that is gone was pruned by a Delete.
func syncParents(root *os.Root, name string) error {
	for name != "." {
		name = path.Dir(name)
		if err := syncAndClose(root.Open(name)); err != nil && !missing(err) {
			return err
		}
	}
	return nil
}

// prune removes the directories above name that are empty.
func prune(root *os.Root, name string) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if removeDir(root, dir) != nil {
			return
		}
	}
}

// removeDir is rmdir. Root.Remove would also remove a file or symbolic link.
func removeDir(root *os.Root, dir string) error {
	parent, err := root.Open(path.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Unlinkat(int(parent.Fd()), path.Base(dir), unix.AT_REMOVEDIR)
}
