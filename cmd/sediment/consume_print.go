package main

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/sediment-kafka/sediment/internal/consume"
)

// recordPrinter writes a line for each record. Flush it.
//
// It writes JSON itself, straight into its buffer: encoding/json would hold a
// whole line, which can be six times the record. The buffer keeps any error for
// the last write of the line to return.
type recordPrinter struct {
	*bufio.Writer
	json, base64 bool
	// topic spares each line an allocation.
	topic []byte
}

func newRecordPrinter(w io.Writer, format, encoding string) *recordPrinter {
	return &recordPrinter{Writer: bufio.NewWriterSize(w, 256<<10), json: format == "json", base64: encoding == "base64"}
}

func (p *recordPrinter) Print(r *consume.Record) error {
	if err := p.check(r); err != nil {
		return fmt.Errorf("%s-%d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
	}
	switch {
	case p.json:
		p.writeJSON(r)
	case p.base64:
		p.writeBase64(r.Value)
	default:
		p.write(r.Value)
	}
	return p.WriteByte('\n')
}

// check refuses what would come out as replacement characters.
func (p *recordPrinter) check(r *consume.Record) error {
	notText := func(part string) error { return fmt.Errorf("%s is not UTF-8; use --encoding base64", part) }
	switch {
	case !p.base64 && !utf8.Valid(r.Value):
		return notText("the value")
	case !p.json:
		return nil
	case !p.base64 && !utf8.Valid(r.Key):
		return notText("the key")
	}
	for name, value := range r.Headers() {
		if !utf8.Valid(name) {
			return fmt.Errorf("the name of header %q is not UTF-8, so JSON cannot hold it; use --format value", name)
		}
		if !p.base64 && !utf8.Valid(value) {
			return notText(fmt.Sprintf("header %q", name))
		}
	}
	return nil
}

func (p *recordPrinter) write(data []byte) { _, _ = p.Write(data) }

func (p *recordPrinter) literal(text string) { _, _ = p.WriteString(text) }

func (p *recordPrinter) writeJSON(r *consume.Record) {
	p.literal(`{"topic":`)
	p.topic = append(p.topic[:0], r.Topic...)
	p.writeQuoted(p.topic)
	p.writeNumber(`,"partition":`, int64(r.Partition))
	p.writeNumber(`,"offset":`, r.Offset)
	p.writeNumber(`,"timestamp":`, r.Time)
	p.writeNullable(`,"key":`, r.Key)
	p.writeNullable(`,"value":`, r.Value)
	p.literal(`,"headers":[`)
	opening := `{"key":`
	for name, value := range r.Headers() {
		p.literal(opening)
		p.writeQuoted(name)
		p.writeNullable(`,"value":`, value)
		p.literal("}")
		opening = `,{"key":`
	}
	p.literal("]}")
}

func (p *recordPrinter) writeNumber(label string, n int64) {
	p.literal(label)
	p.write(strconv.AppendInt(p.AvailableBuffer(), n, 10))
}

// writeNullable keeps null apart from empty.
func (p *recordPrinter) writeNullable(label string, data []byte) {
	p.literal(label)
	switch {
	case data == nil:
		p.literal("null")
	case p.base64:
		p.literal(`"`)
		p.writeBase64(data)
		p.literal(`"`)
	default:
		p.writeQuoted(data)
	}
}

func (p *recordPrinter) writeBase64(data []byte) {
	const partBytes = 3 << 10 // a multiple of 3, so that only the last part is padded
	for part := range slices.Chunk(data, partBytes) {
		if p.Available() < base64.StdEncoding.EncodedLen(len(part)) && p.Flush() != nil {
			return
		}
		p.write(base64.StdEncoding.AppendEncode(p.AvailableBuffer(), part))
	}
}

// jsonEscapes has what stands for each byte that a JSON string cannot hold.
var jsonEscapes = func() (escapes [256]string) {
	for c := range ' ' {
		escapes[c] = fmt.Sprintf(`\u%04x`, c)
	}
	escapes['"'], escapes['\\'] = `\"`, `\\`
	escapes['\b'], escapes['\f'], escapes['\n'], escapes['\r'], escapes['\t'] = `\b`, `\f`, `\n`, `\r`, `\t`
	return escapes
}()

// writeQuoted writes valid UTF-8 as encoding/json does when it leaves HTML alone.
func (p *recordPrinter) writeQuoted(text []byte) {
	const separatorsStart = 0xe2 // the first byte of U+2028 and U+2029, which end a line in JavaScript
	p.literal(`"`)
	written := 0
	for i, c := range text {
		escape, size := jsonEscapes[c], 1
		if c == separatorsStart {
			switch r, n := utf8.DecodeRune(text[i:]); r {
			case '\u2028':
				escape, size = `\u2028`, n
			case '\u2029':
				escape, size = `\u2029`, n
			}
		}
		if escape != "" {
			p.write(text[written:i])
			p.literal(escape)
			written = i + size
		}
	}
	p.write(text[written:])
	p.literal(`"`)
}
