package keys

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"filippo.io/age"
)

const (
	// MaxHeaderSize is more than any header that an [Encrypter] writes.
	MaxHeaderSize = 64 << 10
	// nonceSize bytes follow age's header. Here they count as its end.
	nonceSize = 16

	labelStanza = "sediment"
)

var errNoLabel = errors.New("its header does not say what it holds")

// Label says, to anyone, what an encrypted object holds. It is a stanza of the
// header, which age itself passes over, and which the header's MAC covers.
type Label struct {
	// Entry tells the object from every other of its archive. It has no spaces.
	Entry string
	// End is an offset that no batch reaches. Epoch is the writer's leader epoch, or -1.
	End   int64
	Epoch int32
	// Recipients has their names. An [Encrypter] fills it in.
	Recipients []string
}

func (l Label) stanza() *age.Stanza {
	return &age.Stanza{
		Type: labelStanza, Args: []string{l.Entry, strconv.FormatInt(l.End, 10), strconv.Itoa(int(l.Epoch))},
		Body: []byte(strings.Join(l.Recipients, " ")),
	}
}

// Header is the start of an encrypted object, up to its first chunk.
type Header struct {
	Label
	Bytes []byte

	stanzas []*age.Stanza
}

// ParseHeader reads the header with which data starts.
func ParseHeader(data []byte) (Header, error) {
	text, err := age.ExtractHeader(bytes.NewReader(data))
	size := len(text) + nonceSize
	if err != nil || size > len(data) { // age's error would quote the bytes
		return Header{}, errors.New("it does not start with an age header")
	}
	h := Header{Bytes: data[:size]}
	// Age shows the stanzas only to an identity. This one opens nothing, so the call always fails.
	_, _ = age.DecryptHeader(text, identityFunc(func(stanzas []*age.Stanza) ([]byte, error) {
		h.stanzas = stanzas
		return nil, age.ErrIncorrectIdentity
	}))
	for _, s := range h.stanzas {
		if s.Type == labelStanza && len(s.Args) >= 3 {
			h.Label, err = parseLabel(s)
			return h, err
		}
	}
	return Header{}, errNoLabel
}

func parseLabel(s *age.Stanza) (Label, error) {
	end, endErr := strconv.ParseInt(s.Args[1], 10, 64)
	epoch, epochErr := strconv.ParseInt(s.Args[2], 10, 32)
	if err := errors.Join(endErr, epochErr); err != nil {
		return Label{}, fmt.Errorf("%w: %w", errNoLabel, err)
	}
	if bytes.ContainsFunc(s.Body, func(r rune) bool { return r < ' ' || r > '~' }) { // they go to terminals
		return Label{}, errNoLabel
	}
	return Label{s.Args[0], end, int32(epoch), strings.Fields(string(s.Body))}, nil
}

type identityFunc func([]*age.Stanza) ([]byte, error)

func (f identityFunc) Unwrap(stanzas []*age.Stanza) ([]byte, error) { return f(stanzas) }
