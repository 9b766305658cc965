package webhdfs

import (
	"context"
	"errors"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/sediment-kafka/sediment/store"
)

var errRepeatedPage = errors.New("the NameNode gave the same page of a listing twice")

// nameRange is the names from first to last, and those that start with last. The zero one is all.
type nameRange struct{ first, last string }

func startingWith(prefix string) nameRange { return nameRange{prefix, prefix} }

// startAfter returns a name that comes before the range, and as close to it as is simple.
func (r nameRange) startAfter() string {
	plain := strings.TrimRightFunc(r.first, func(c rune) bool { return c >= utf8.RuneSelf })
	if plain == "" || plain != r.first {
		return plain
	}
	end := len(plain) - 1
	return plain[:end] + string(rune(plain[end]-1)) + "~"
}

func (r nameRange) endsBefore(name string) bool {
	return compareNames(name, r.last) > 0 && !strings.HasPrefix(name, r.last)
}

// compareNames orders names as a NameNode does: by Java's bytes, which are signed.
func compareNames(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return int(int8(a[i])) - int(int8(b[i]))
		}
	}
	return len(a) - len(b)
}

// page is a piece of a directory, as it was at one instant.
type page struct {
	files []file
	// next is the name after which the next page starts. It is empty on the last page.
	next string
}

// readPage returns the first names of the range that come after the given one.
// A directory that does not exist has none.
func (s *service) readPage(ctx context.Context, dir string, names nameRange, after string) (page, error) {
	files, more, err := s.files.list(ctx, dir, after)
	if errors.Is(err, store.ErrNotFound) {
		return page{}, s.checkRoot(ctx)
	}
	if err != nil {
		return page{}, err
	}
	var p page
	for _, f := range files {
		switch {
		case f.name == "": // dir is a file, and is listed as its own content.
		case compareNames(f.name, after) <= 0:
			return page{}, errRepeatedPage
		case names.endsBefore(f.name):
			return p, nil
		case compareNames(f.name, names.first) >= 0:
			p.files = append(p.files, f)
		}
	}
	if more && len(files) > 0 {
		p.next = files[len(files)-1].name
	}
	return p, nil
}

type pageReader func(ctx context.Context, dir string, names nameRange, after string) (page, error)

// pages yields a range of a directory, in the NameNode's order. It ends at the first error.
func pages(ctx context.Context, read pageReader, dir string, names nameRange) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		for after := names.startAfter(); ; {
			p, err := read(ctx, dir, names, after)
			if !yield(p, err) || err != nil || p.next == "" {
				return
			}
			after = p.next
		}
	}
}
