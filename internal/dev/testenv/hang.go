package testenv

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
)

// HangReads puts a FIFO in a file's place, so that opening it blocks as on a
// hung disk. release puts the file back, and gives its content to a blocked reader.
func HangReads(path string) (release func() error, _ error) {
	original, fifo := path+".original", path+".fifo"
	// With a link and a rename, no reader ever finds the file missing.
	if err := errors.Join(os.Link(path, original), syscall.Mkfifo(fifo, 0o600)); err != nil {
		return nil, fmt.Errorf("make a FIFO for %s: %w", path, err)
	}
	if err := os.Rename(fifo, path); err != nil {
		return nil, err
	}
	return sync.OnceValue(func() error {
		content, err := os.ReadFile(original)
		if err != nil {
			return err
		}
		// Unlike O_WRONLY, this does not wait for a reader.
		writer, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		renameErr := os.Rename(original, path)
		_, err = writer.Write(content)
		return errors.Join(renameErr, err, writer.Close())
	}), nil
}
