package e2e

import (
	bin "encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// batch is one of a log file.
type batch struct {
	first    int64
	position int
	data     []byte
}

// batches splits a log file up to its padding. It does without the product's
// scanner, which is among the things under test.
func batches(file []byte) (found []batch) {
	const prefix = 12 // the offset and the length
	for position := 0; position+prefix <= len(file); {
		length := int(bin.BigEndian.Uint32(file[position+8:]))
		if length == 0 {
			break
		}
		found = append(found, batch{int64(bin.BigEndian.Uint64(file[position:])), position, file[position:][:prefix+length]})
		position += prefix + length
	}
	return found
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	return paths
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func overwrite(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// tempFile returns the path of a new file with this text.
func tempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	overwrite(t, path, text)
	return path
}

// baseOf returns the offset in a segment's name.
func baseOf(t *testing.T, path string) int64 {
	t.Helper()
	base, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(path), ".log"), 10, 64)
	require.NoError(t, err)
	return base
}

// flipBit changes a file in place. A second call undoes it.
func flipBit(t *testing.T, path string, position int) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{readFile(t, path)[position] ^ 1}, int64(position))
	require.NoError(t, err)
}
