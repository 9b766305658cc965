package main

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/manifest"
)

// These columns are shown only where something is compressed or encrypted.
const (
	storedColumn         = "STORED"
	encodingColumn       = "ENCODING"
	newestEncodingColumn = "NEWEST ENCODING"
	recipientsColumn     = "ENCRYPTED TO"
)

// encodingTable is a table that leaves out the columns about encodings, unless a row has something to say in them.
type encodingTable struct {
	out     io.Writer
	header  []string
	rows    [][]string
	encoded bool
}

func newEncodingTable(w io.Writer, header ...string) *encodingTable {
	return &encodingTable{out: w, header: header}
}

func (t *encodingTable) add(encoded bool, cells ...string) {
	t.rows, t.encoded = append(t.rows, cells), t.encoded || encoded
}

func (t *encodingTable) flush() {
	printed := newTable(t.out, t.shown(t.header)...)
	for _, row := range t.rows {
		printed.add(t.shown(row)...)
	}
	printed.flush()
}

func (t *encodingTable) shown(row []string) (cells []string) {
	optional := []string{storedColumn, encodingColumn, newestEncodingColumn, recipientsColumn}
	for i, cell := range row {
		if t.encoded || !slices.Contains(optional, t.header[i]) {
			cells = append(cells, cell)
		}
	}
	return cells
}

// formatEncoding names an entry's encoding as the end of its object's name does.
func formatEncoding(e manifest.Entry) string {
	if e.Kind != manifest.Data {
		return "-"
	}
	return cmp.Or(e.Encoding, "plain")
}

func formatRecipients(names []string) string {
	return cmp.Or(printable(strings.Join(names, ", ")), "-")
}
