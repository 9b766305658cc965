package main

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

type recordJSON struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp int64        `json:"timestamp"`
	Key       *string      `json:"key"`
	Value     *string      `json:"value"`
	Headers   []headerJSON `json:"headers"`
}

type headerJSON struct {
	Key   string  `json:"key"`
	Value *string `json:"value"`
}

// recordPrinter writes a line for each record. Flush it.
type recordPrinter struct {
	*bufio.Writer
	// json is nil where only values are printed.
	json   *json.Encoder
	base64 bool
}

func newRecordPrinter(w io.Writer, format, encoding string) *recordPrinter {
	p := &recordPrinter{Writer: bufio.NewWriterSize(w, 256<<10), base64: encoding == "base64"}
	if format == "json" {
		p.json = json.NewEncoder(p.Writer)
		p.json.SetEscapeHTML(false)
	}
	return p
}

func (p *recordPrinter) Print(r *kgo.Record) error {
	if err := p.check(r); err != nil {
		return fmt.Errorf("%s-%d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
	}
	if p.json == nil {
		return p.printValue(r.Value)
	}
	line := recordJSON{r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), p.text(r.Key), p.text(r.Value), []headerJSON{}}
	for _, h := range r.Headers {
		line.Headers = append(line.Headers, headerJSON{h.Key, p.text(h.Value)})
	}
	return p.json.Encode(line)
}

func (p *recordPrinter) printValue(value []byte) error {
	if p.base64 {
		value = base64.StdEncoding.AppendEncode(nil, value)
	}
	_, _ = p.Write(value) // the writer keeps its error for the next call
	return p.WriteByte('\n')
}

// check refuses what would come out as replacement characters.
func (p *recordPrinter) check(r *kgo.Record) error {
	notText := func(part string) error { return fmt.Errorf("%s is not UTF-8; use --encoding base64", part) }
	switch {
	case !p.base64 && !utf8.Valid(r.Value):
		return notText("the value")
	case p.json == nil:
		return nil
	case !p.base64 && !utf8.Valid(r.Key):
		return notText("the key")
	}
	for _, h := range r.Headers {
		if !utf8.ValidString(h.Key) {
			return fmt.Errorf("the name of header %q is not UTF-8, so JSON cannot hold it; use --format value", h.Key)
		}
		if !p.base64 && !utf8.Valid(h.Value) {
			return notText(fmt.Sprintf("header %q", h.Key))
		}
	}
	return nil
}

// text keeps null apart from empty.
func (p *recordPrinter) text(data []byte) *string {
	switch {
	case data == nil:
		return nil
	case p.base64:
		return new(base64.StdEncoding.EncodeToString(data))
	}
	return new(string(data))
}
