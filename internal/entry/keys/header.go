package keys

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"filippo.io/age"
)

const (
	// MaxHeaderSize bounds the headers that are written and read.
	MaxHeaderSize = 64 << 10
	// nonceSize bytes follow age's header. Here they count as its end.
	nonceSize = 16

	labelStanza = "sediment"
	copyArg     = "copy"
)

var errNoLabel = errors.New("its header does not say what it holds")

// Label says, to anyone, what an encrypted object holds. It is a stanza of the
// header, which age itself passes over, and which the header's MAC covers.
type Label struct {
	// Entry tells the object from every other of its archive. It has no spaces.
	Entry string
	// End is an offset that no batch reaches. Epoch is that of the batch which ends there in the writer's log, or -1.
	End   int64
	Epoch int32
	// Recipients has their names. An [Encrypter] fills it in.
	Recipients []string
	// Copy means that it was made from the archive's own entries, to replace them.
	Copy bool
}

func (l Label) stanza() *age.Stanza {
	args := []string{l.Entry, strconv.FormatInt(l.End, 10), strconv.Itoa(int(l.Epoch))}
	if l.Copy {
		args = append(args, copyArg)
	}
	return &age.Stanza{Type: labelStanza, Args: args, Body: []byte(strings.Join(l.Recipients, " "))}
}

// Header is the start of an encrypted object, up to its first chunk.
type Header struct {
	Label
	Bytes []byte

	wrapped []wrappedIdentity
}

// ParseHeader reads the header with which data starts. Anyone who can write to
// the store can write one, so its text is checked here, and no error quotes it.
func ParseHeader(data []byte) (Header, error) {
	data = data[:min(len(data), MaxHeaderSize)]
	text, err := age.ExtractHeader(bytes.NewReader(data))
	size := len(text) + nonceSize
	if err != nil || size > len(data) {
		return Header{}, errors.New("it does not start with an age header")
	}
	h := Header{Bytes: data[:size:size]}
	labels := 0
	for _, s := range stanzasOf(text) {
		switch s.Type {
		case labelStanza:
			labels++
			h.Label, err = parseLabel(s)
		case kmsStanza:
			var wrapped wrappedIdentity
			wrapped, err = parseKMSStanza(s)
			h.wrapped = append(h.wrapped, wrapped)
		}
		if err != nil {
			return Header{}, err
		}
	}
	if labels != 1 {
		return Header{}, errNoLabel
	}
	if len(h.wrapped) > MaxRecipients { // each could cost a request
		return Header{}, errors.New("its header names too many KMS keys")
	}
	return h, nil
}

// stanzasOf poses as an identity, since age shows the stanzas to nothing else. It opens nothing, so the call fails.
func stanzasOf(header []byte) (all []*age.Stanza) {
	_, _ = age.DecryptHeader(header, identityFunc(func(stanzas []*age.Stanza) ([]byte, error) {
		all = stanzas
		return nil, age.ErrIncorrectIdentity
	}))
	return all
}

// parseLabel passes over further arguments. Age has checked that those are printable, but not the body.
func parseLabel(s *age.Stanza) (Label, error) {
	if len(s.Args) < 3 || bytes.ContainsFunc(s.Body, isUnprintable) {
		return Label{}, errNoLabel
	}
	end, endErr := strconv.ParseInt(s.Args[1], 10, 64)
	epoch, epochErr := strconv.ParseInt(s.Args[2], 10, 32)
	if endErr != nil || epochErr != nil || end < 0 {
		return Label{}, errNoLabel
	}
	return Label{s.Args[0], end, int32(epoch), strings.Fields(string(s.Body)), slices.Contains(s.Args[3:], copyArg)}, nil
}

func isUnprintable(r rune) bool { return r < ' ' || r > '~' }

type identityFunc func([]*age.Stanza) ([]byte, error)

func (f identityFunc) Unwrap(stanzas []*age.Stanza) ([]byte, error) { return f(stanzas) }
