package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// brokerDir is a directory whose new files belong to the broker's user.
type brokerDir struct {
	path         string
	uid, gid     int
	mode         fs.FileMode
	onCrashPoint func()
}

// brokerDirLike returns a directory whose new files are like one that the broker wrote in it.
func brokerDirLike(path, model string, onCrashPoint func()) (brokerDir, error) {
	info, err := os.Stat(filepath.Join(path, model))
	if err != nil {
		return brokerDir{}, err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return brokerDir{path, int(owner.Uid), int(owner.Gid), info.Mode().Perm() | 0o600, onCrashPoint}, nil
}

// brokerLogDir returns a log directory whose new files are like its meta.properties. The directory itself is often
// a mount point, which is root's. So is that file, if root has formatted the directory for a broker that is not root.
func brokerLogDir(path string, onCrashPoint func()) (brokerDir, error) {
	dir, err := brokerDirLike(path, "meta.properties", onCrashPoint)
	if err == nil && dir.uid == 0 {
		if written, err := brokerDirLike(path, recoveryPoints, onCrashPoint); err == nil && written.uid != 0 {
			return written, nil
		}
	}
	return dir, err
}

func (f brokerDir) join(name string) string { return filepath.Join(f.path, name) }

// crashPoint marks a state that a crash can leave.
func (f brokerDir) crashPoint() {
	if f.onCrashPoint != nil {
		f.onCrashPoint()
	}
}

func (f brokerDir) setOwner(path string, mode fs.FileMode) error {
	if os.Geteuid() != f.uid {
		if err := os.Lchown(path, f.uid, f.gid); err != nil {
			return fmt.Errorf("%w; run the restore as the broker's user (%d), or as root", err, f.uid)
		}
	}
	return os.Chmod(path, mode)
}

// create makes a file that does not exist.
func (f brokerDir) create(name string) (*os.File, error) {
	file, err := os.OpenFile(f.join(name), os.O_RDWR|os.O_CREATE|os.O_EXCL, f.mode)
	if err != nil {
		return nil, err
	}
	if err := f.setOwner(file.Name(), f.mode); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	f.crashPoint()
	return file, nil
}

func (f brokerDir) write(name string, data []byte) error {
	file, err := f.create(name)
	if err != nil {
		return err
	}
	if len(data) == 0 { // syncing the directory is enough
		return file.Close()
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// overwrite replaces a file in one step, by way of the name that Kafka uses for that.
func (f brokerDir) overwrite(name string, data []byte) error {
	temporary := name + ".tmp"
	err := os.RemoveAll(f.join(temporary))
	if err == nil {
		err = f.write(temporary, data)
	}
	if err == nil {
		err = os.Rename(f.join(temporary), f.join(name))
	}
	if err != nil {
		return err
	}
	f.crashPoint()
	return f.sync()
}

func (f brokerDir) sync() error {
	dir, err := os.Open(f.path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
