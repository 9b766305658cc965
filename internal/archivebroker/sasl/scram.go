package sasl

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
)

// This is the server's side of RFC 5802. It is not xdg-go/scram, which refuses
// older releases of librdkafka: they repeat their nonce, and Kafka lets them in.

// iterations is Kafka's default, and the least that its clients accept.
const iterations = 4096

var (
	// clientFirst captures the header, whom to act as, the rest, the name and the nonce.
	clientFirst = regexp.MustCompile(`^([ny],(?:a=([^,]+))?,)(n=([^,]+),r=([^,]+)(?:,.*)?)$`)
	// clientFinal captures what is signed, the header again, the nonce and the proof.
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)(?:,.*)?),p=([^,]+)$`)

	errSCRAM = errors.New("a malformed SCRAM message")
)

type hasher = func() hash.Hash

func scramHashes() map[string]hasher {
	return map[string]hasher{"SCRAM-SHA-256": sha256.New, "SCRAM-SHA-512": sha512.New}
}

type scramKeys struct{ stored, server []byte }

// deriveKeys takes the password's bytes as they are, as Kafka does.
func deriveKeys(h hasher, password string, salt []byte) (scramKeys, error) {
	salted, err := pbkdf2.Key(h, password, salt, iterations, h().Size())
	return scramKeys{stored: sum(h, sign(h, salted, "Client Key")), server: sign(h, salted, "Server Key")}, err
}

// scram is one exchange.
type scram struct {
	users     *Users
	mechanism string
	hash      hasher

	name, header       string
	clientNonce, nonce string
	transcript         string
}

func (s *scram) step(message []byte) (reply []byte, done bool, err error) {
	if s.transcript == "" {
		reply, err = s.challenge(string(message))
		return reply, false, err
	}
	reply, err = s.verify(string(message))
	return reply, err == nil, err
}

func (s *scram) challenge(message string) ([]byte, error) {
	parts := clientFirst.FindStringSubmatch(message)
	if parts == nil {
		return nil, errSCRAM
	}
	s.header, s.name, s.clientNonce, s.nonce = parts[1], parts[4], parts[5], parts[5]+rand.Text()
	if actAs := parts[2]; actAs != "" && actAs != s.name {
		return nil, s.users.authError(s.name)
	}
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, encode(s.users.salt(s.name)), iterations)
	s.transcript = parts[3] + "," + reply
	return []byte(reply), nil
}

func (s *scram) verify(message string) ([]byte, error) {
	parts := clientFinal.FindStringSubmatch(message)
	if parts == nil || parts[2] != encode([]byte(s.header)) || parts[3] != s.nonce && parts[3] != s.clientNonce+s.nonce {
		return nil, errSCRAM
	}
	keys, signed := s.users.users[s.name].scram[s.mechanism], s.transcript+","+parts[1]
	proof, err := base64.StdEncoding.DecodeString(parts[4])
	if err != nil || len(proof) != s.hash().Size() {
		return nil, errSCRAM
	}
	subtle.XORBytes(proof, proof, sign(s.hash, keys.stored, signed))
	if !hmac.Equal(sum(s.hash, proof), keys.stored) { // an unknown user's key is empty, so nothing fits
		return nil, s.users.authError(s.name)
	}
	return []byte("v=" + encode(sign(s.hash, keys.server, signed))), nil
}

func sign(h hasher, key []byte, text string) []byte {
	mac := hmac.New(h, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func sum(h hasher, data []byte) []byte {
	digest := h()
	digest.Write(data)
	return digest.Sum(nil)
}

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }
