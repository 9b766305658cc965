//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (r *harness) cacheRow(ctx context.Context) ([]line, error) {
	d, err := r.newLogDir(segments(4, 1, 64))
	if err != nil {
		return nil, err
	}
	var left [3]float64
	for i, c := range []struct {
		upload  copier
		prepare func(*os.File) error
		before  float64
	}{{r.sediment(), evict, 0}, {r.s5cmd, evict, 0}, {r.sediment(), load, 100}} {
		if err := d.eachFile(c.prepare); err != nil {
			return nil, err
		}
		left[i], err = r.residentAfter(ctx, c.upload, d, c.before)
		if err != nil {
			return nil, err
		}
	}
	cold := line{what: "files in the page cache after a cold backfill", ours: percent.of(left[0])}
	cold = cold.beside("s5cmd: " + percent.of(left[1]))
	warm := line{what: "after a warm one", ours: percent.of(left[2])}
	return []line{cold.withTarget("< 5%", left[0] < 5), warm.withTarget("100%", left[2] == 100)}, nil
}

// residentAfter returns the percentage of d that an upload leaves cached.
func (r *harness) residentAfter(ctx context.Context, upload copier, d *logDir, before float64) (float64, error) {
	share, err := d.resident()
	if err != nil {
		return 0, err
	}
	if share != before {
		return 0, fmt.Errorf("%.2f%% of the files is cached at the start, not %.0f%%; TMPDIR must be on a disk, and memory to spare",
			share, before)
	}
	if _, err := upload(ctx, d, r.newDestination(r.minio)); err != nil {
		return 0, err
	}
	return d.resident()
}

// resetPageCache undoes what the last run, or the machine, has done to the files' pages.
func (d *logDir) resetPageCache() error {
	if !d.shape.cold {
		return d.eachFile(load)
	}
	if err := d.eachFile(evict); err != nil {
		return err
	}
	share, err := d.resident()
	if err == nil && share > 1 {
		return fmt.Errorf("%.0f%% of the files stays in the page cache; TMPDIR must be on a disk", share)
	}
	return err
}

func evict(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

func load(file *os.File) error {
	_, err := io.Copy(io.Discard, file)
	return err
}

func (d *logDir) eachFile(visit func(*os.File) error) error {
	for _, name := range d.files {
		file, err := os.Open(filepath.Join(d.path, name))
		if err != nil {
			return err
		}
		err = visit(file)
		_ = file.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// resident returns the percentage of the files' pages that is in the page cache.
func (d *logDir) resident() (float64, error) {
	var cached, all int
	err := d.eachFile(func(file *os.File) error {
		pages, err := mincore(file)
		for _, page := range pages {
			cached, all = cached+int(page&1), all+1
		}
		return err
	})
	return 100 * float64(cached) / float64(all), err
}

func mincore(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Munmap(mapped) }()
	pages := make([]byte, (len(mapped)-1)/os.Getpagesize()+1)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		return nil, errno
	}
	return pages, nil
}
