package erasure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// record is what an erasure leaves in the catalog.
type record struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	Bounds []Bound   `json:"bounds"`
	Salt   []byte    `json:"salt"`
	// Headers means that the digests are of headers, and not of keys.
	Headers bool `json:"headers,omitzero"`
	// HeadCRC32C covers the bounds, the salt and Headers. A writer may read no further.
	HeadCRC32C uint32 `json:"head_crc32c"`
	// Digests are in order, one after another. If Encrypted, they are inside an age file.
	Digests   []byte `json:"digests"`
	Encrypted bool   `json:"encrypted,omitzero"`
	// CRC32C is that of Digests as they are stored.
	CRC32C uint32 `json:"crc32c"`
}

var codec = versioned.Codec[record]{Format: manifest.NewestFormat, Check: (*record).check}

func (r *record) check() error {
	if err := r.checkHead(); err != nil {
		return err
	}
	if manifest.Describe(r.Digests).CRC32C != r.CRC32C || !r.Encrypted && len(r.Digests)%len(Digest{}) != 0 {
		return errors.New("its digests do not match their checksum")
	}
	if !r.Encrypted && bytes.HasPrefix(r.Digests, []byte(ageIntro)) {
		return errors.New("its digests are encrypted, and it does not say so")
	}
	return nil
}

// ageIntro starts each age file.
const ageIntro = "age-encryption.org/"

func (r *record) checkHead() error {
	switch {
	case len(r.Salt) != len(Salt{}) || len(r.Bounds) == 0:
		return fmt.Errorf("it has %d bounds, and a salt of %d bytes", len(r.Bounds), len(r.Salt))
	case r.headChecksum() != r.HeadCRC32C:
		return errors.New("its bounds and its salt do not match their checksum")
	}
	return nil
}

// headChecksum is needed because a flipped bit in any of these would leave a record that silently matches nothing.
func (r *record) headChecksum() uint32 {
	text := fmt.Appendf(nil, "%x %t", r.Salt, r.Headers)
	for _, b := range r.Bounds {
		text = fmt.Appendf(text, " %d %d %d", b.Partition, b.End, b.Epoch)
	}
	return manifest.Describe(text).CRC32C
}

var headCodec = versioned.Codec[record]{Format: manifest.NewestFormat, Check: (*record).checkHead}

// maxHeadBytes has room for the bounds of some 20,000 partitions.
const maxHeadBytes = 1 << 20

// loadHead reads a record up to its digests.
func loadHead(ctx context.Context, s store.Store, object store.Object) (record, error) {
	const field = `"digests"`
	for _, size := range []int64{16 << 10, maxHeadBytes} {
		data := make([]byte, min(size, object.Size))
		if len(data) == 0 {
			break
		}
		body, err := s.GetRange(ctx, object.Key, 0, int64(len(data)))
		if err == nil {
			_, err = io.ReadFull(body, data)
			_ = body.Close() // it was only read
		}
		if err != nil {
			return record{}, fmt.Errorf("read %s: %w", object.Key, err)
		}
		if head, _, found := bytes.Cut(data, []byte(field)); found {
			return headCodec.Decode(object.Key, append(head, field+":null}"...))
		}
	}
	return record{}, headCodec.Damaged(object.Key, errors.New("it has no digests"))
}

// Encryption says to whom a record is encrypted. The zero value leaves it in the clear.
type Encryption struct {
	To        keys.Recipients
	Encrypter *keys.Encrypter
}

// Save stores the record of an erasure in some partitions of a topic, and returns its key.
// Call [manifest.Edit.MarkErased] on each of them afterwards: only that makes writers read it.
func Save(
	ctx context.Context, a *manifest.Archive, topic manifest.Topic, set *Set, bounds []Bound, encryption Encryption,
) (key string, _ error) {
	scope := topic.Partition(layout.AllPartitions)
	if len(bounds) > 0 && !slices.ContainsFunc(bounds, func(b Bound) bool { return b.Partition != bounds[0].Partition }) {
		scope.Index = bounds[0].Partition
	}
	r := record{
		Format: manifest.Format2, Time: time.Now().UTC().Truncate(time.Second),
		Bounds: bounds, Salt: set.salt[:], Headers: set.headers,
	}
	r.HeadCRC32C = r.headChecksum()
	if err := r.checkHead(); err != nil {
		return "", fmt.Errorf("the erasure's record: %w", err)
	}
	digests := make([]byte, 0, len(set.digests)*len(Digest{}))
	for _, d := range set.digests {
		digests = append(digests, d[:]...)
	}
	if err := r.setDigests(ctx, digests, encryption); err != nil {
		return "", err
	}
	key = layout.ErasureKey(a.Cluster(), scope, rand.Uint64())
	_, err := codec.Save(ctx, a.Store(), key, &r, store.Absent)
	return key, err
}

func (r *record) setDigests(ctx context.Context, digests []byte, encryption Encryption) error {
	if r.Encrypted = !encryption.To.IsZero(); r.Encrypted {
		label := keys.Label{Entry: "erasure", Epoch: manifest.NoEpoch}
		encrypted, _, err := encryption.Encrypter.Encrypt(ctx, bytes.NewReader(digests), encryption.To, label)
		if err == nil {
			digests, err = io.ReadAll(encrypted)
		}
		if err != nil {
			return fmt.Errorf("the erasure's record: %w", err)
		}
	}
	r.Digests, r.CRC32C = digests, manifest.Describe(digests).CRC32C
	return nil
}

// plainDigests returns [keys.ErrNoKey] if the keyring, which may be nil, does not open them.
func (r *record) plainDigests(ctx context.Context, keyring *keys.Keyring) ([]byte, error) {
	if !r.Encrypted {
		return r.Digests, nil
	}
	header, err := keys.ParseHeader(r.Digests)
	if err != nil {
		return nil, err
	}
	fileKey, err := keyring.Unlock(ctx, header)
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(bytes.NewReader(r.Digests), fileKey)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

// Encrypt encrypts the topic's records that have other recipients, or none, and returns how many those are.
// Without an Encrypter it only counts them, and checks that they can be read.
func Encrypt(
	ctx context.Context, a *manifest.Archive, topic manifest.Topic, keyring *keys.Keyring, encryption Encryption,
) (changed int, _ error) {
	for object, err := range a.Store().List(ctx, layout.ErasuresPrefix(a.Cluster(), topic.Name, topic.ID)) {
		if err != nil {
			return changed, fmt.Errorf("list the erasure records of %s: %w", topic.Name, err)
		}
		if !isRecord(object) {
			continue
		}
		r, version, err := codec.Load(ctx, a.Store(), object.Key)
		if err != nil {
			return changed, err
		}
		if header, _ := keys.ParseHeader(r.Digests); encryption.To.IsZero() || slices.Equal(header.Recipients, encryption.To.Names()) {
			continue
		}
		digests, err := r.plainDigests(ctx, keyring)
		if err == nil && encryption.Encrypter != nil {
			if err = r.setDigests(ctx, digests, encryption); err == nil {
				_, err = codec.Save(ctx, a.Store(), object.Key, &r, version)
			}
		}
		if err != nil {
			return changed, fmt.Errorf("encrypt %s again: %w", object.Key, err)
		}
		changed++
	}
	return changed, nil
}
