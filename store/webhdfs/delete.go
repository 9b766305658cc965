package webhdfs

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/sediment-kafka/sediment/store"
)

// deleteBatch is how many keys share one look for writers, and one for empty directories.
const deleteBatch = 64

func (s *service) Delete(ctx context.Context, keys []string) error {
	byDir := map[string][]string{}
	for _, key := range keys {
		target := pathOf(key)
		if err := s.remove(ctx, target); err != nil {
			return err
		}
		dir, name := splitPath(target)
		byDir[dir] = append(byDir[dir], name)
	}
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		if err := s.stopWriters(ctx, dir, byDir[dir]); err != nil {
			return err
		}
		s.prune(ctx, dir)
	}
	return nil
}

// stopWriters removes the conditional writes to files that have just been deleted.
// One of them may have seen its version still there, and would bring the key back.
func (s *service) stopWriters(ctx context.Context, dir string, names []string) error {
	span := nameRange{first: slices.MinFunc(names, compareNames)}
	for _, name := range names {
		if span.last == "" || span.endsBefore(name+".") {
			span.last = name + "."
		}
	}
	for p, err := range pages(ctx, s.readPage, dir, span) {
		if err != nil {
			return err
		}
		for _, f := range p.files {
			if of, id, isTemp := parseTemp(f.name); isTemp && isConditional(id) && slices.Contains(names, of) {
				if err := s.remove(ctx, path.Join(dir, f.name)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *service) Abort(ctx context.Context, upload store.Upload) error {
	if !isTempID(upload.ID) {
		return nil // No upload ever had this id.
	}
	return s.removeUpload(ctx, tempOf(pathOf(upload.Key), upload.ID))
}

func (s *service) removeUpload(ctx context.Context, temp string) error {
	if err := s.remove(ctx, temp); err != nil {
		return err
	}
	dir, _ := splitPath(temp)
	s.prune(ctx, dir)
	return nil
}

// remove has nothing to do where there is no file, or a directory with files in it.
func (s *service) remove(ctx context.Context, target string) error {
	err := s.files.remove(ctx, target)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// prune removes dir and the directories above it, as far as they are empty. No writer minds, since
// HDFS makes a file and its directories in one step. What it fails to remove holds no object.
func (s *service) prune(ctx context.Context, dir string) {
	for ; dir != ""; dir, _ = splitPath(dir) {
		f, err := s.files.status(ctx, dir)
		if err != nil || !f.isDir || f.children > 0 || s.files.remove(ctx, dir) != nil {
			return
		}
	}
}
