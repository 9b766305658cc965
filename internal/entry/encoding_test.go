package entry_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// encoded is a partition, and a writer of one encoding. Its store buffers, as the clouds' do.
type encoded struct {
	*testing.T
	entry.Writer
	name  string
	key   keystest.Key
	store *bufferingStore
}

func newEncoded(t *testing.T, name string) *encoded {
	f := &encoded{T: t, name: name, key: keystest.New(t), store: &bufferingStore{Store: memstoretest.New()}}
	a, err := manifest.Claim{Cluster: "c", Format: manifest.Format2}.Open(t.Context(), f.store)
	require.NoError(t, err)
	f.Partition = a.Partition(layout.Partition{Topic: "t", TopicID: st.TopicID})
	f.Encoding, f.Encrypter = entrytest.Encoding(name, f.key.Recipients), &keys.Encrypter{}
	return f
}

func eachEncoding(t *testing.T, test func(*encoded)) {
	t.Parallel()
	for _, name := range entrytest.Encodings {
		t.Run(name, func(t *testing.T) { test(newEncoded(t, name)) })
	}
}

func (f *encoded) write(pieces ...st.Piece) manifest.Entry {
	written, err := entrytest.Write(f.Context(), f.Writer, 0, pieces...)
	require.NoError(f, err)
	return written.Entry
}

func (f *encoded) log(e manifest.Entry) entry.Log { return entry.NewLog(f.Partition, e, f.key.Keyring) }

// bufferingStore takes a body in parts, sends each at the body's pace, and checks the body's own checksums.
type bufferingStore struct {
	*memstoretest.Store
	// onBody, if set, stands between a download and its reader.
	onBody func(io.ReadCloser) io.ReadCloser
}

func (s *bufferingStore) Put(ctx context.Context, key string, body io.Reader, limit int64) error {
	const partSize = 1 << 20
	pace := func(want int) (int, error) { return want, nil }
	if paced, ok := body.(interface{ Pace() func(int) (int, error) }); ok {
		pace = paced.Pace()
	}
	var object bytes.Buffer
	for n := int64(partSize); n == partSize; {
		var err error
		if n, err = object.ReadFrom(io.LimitReader(body, partSize)); err != nil {
			return err
		}
		part := object.Bytes()[object.Len()-int(n):]
		if summed, ok := body.(interface{ CutCRC32C() uint32 }); ok && summed.CutCRC32C() != manifest.Describe(part).CRC32C {
			return errors.New("a part has the wrong checksum")
		}
		for left := len(part); left > 0; {
			sent, err := pace(left)
			if err != nil {
				return err
			}
			left -= sent
		}
	}
	return s.Store.Put(ctx, key, &object, limit)
}

func (s *bufferingStore) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body, err := s.Store.GetRange(ctx, key, offset, length)
	if err == nil && s.onBody != nil {
		body = s.onBody(body)
	}
	return body, err
}

// threeFrames is a log of which half is random.
func threeFrames() []byte { return entrytest.Noisy(0, 150, 8000, 8000).Bytes() }

func TestAnyPartOfAnEncodedLogReadsBack(t *testing.T) {
	// The second is exactly two of age's chunks.
	exact := st.Batch{Value: make([]byte, 100_000)}
	exact.Value = make([]byte, 100_000+128<<10-len(exact.Bytes()))
	logs := [][]byte{st.Run(0, 100, 10).Bytes(), exact.Bytes(), threeFrames(), entrytest.Noisy(0, 2, 0, 1_200_000).Bytes()}
	eachEncoding(t, func(f *encoded) {
		for _, want := range logs {
			e := f.write(st.Raw(want))
			require.Equal(f, f.name, e.Encoding)
			require.Empty(f, entry.Verify(f.Context(), f.Partition, e, f.key.Keyring))
			require.Empty(f, entry.VerifyChecksums(f.Context(), f.Partition, e))
			whole, err := f.log(e).ReadAll(f.Context())
			require.NoError(f, err)
			require.True(f, bytes.Equal(want, whole))
			opened, err := f.log(e).Open(f.Context())
			require.NoError(f, err)
			for random, i := rand.New(rand.NewPCG(1, 2)), 0; i < 10; i++ {
				from := random.Int64N(e.Log.Size)
				length := 1 + random.Int64N(min(e.Log.Size-from, 1<<random.IntN(23)))
				f.store.ResetCounts()
				got, err := opened.Read(f.Context(), from, length)
				require.NoError(f, err)
				require.True(f, bytes.Equal(want[from:from+length], got))
				require.LessOrEqual(f, f.store.Count(), 1)
			}
		}
	})
}

func TestWhatWouldNotShrinkIsNotCompressed(t *testing.T) {
	t.Parallel()
	// A codec that saves nothing, so that only the batches' attributes tell.
	idle := st.Compression{Codec: kgo.CodecGzip, Compress: bytes.Clone}
	for name, log := range map[string][]byte{
		"random": entrytest.Noisy(0, 50, 50_000, 0).Bytes(), "random and small": entrytest.Noisy(0, 1, 5000, 0).Bytes(),
		"compressed by its producer": st.Expanding(idle, 0, 15, 100_000).Bytes(),
	} {
		for asked, want := range map[string]string{manifest.Zstd: "", manifest.ZstdAge: manifest.Age} {
			f := newEncoded(t, asked)
			e := f.write(st.Raw(log))
			require.Equal(t, want, e.Encoding, name)
			require.Empty(t, entry.Verify(t.Context(), f.Partition, e, f.key.Keyring))
			require.Equal(t, want == "", bytes.Equal(log, f.store.Read(f.Partition.Key(e.LogName()))))
		}
	}
}

// source counts what is read of a file, and fails from a position on.
type source struct {
	data     []byte
	read     int
	failFrom int64
	err      error
}

func (s *source) ReadAt(p []byte, position int64) (int, error) {
	if s.err != nil && position+int64(len(p)) > s.failFrom {
		return 0, s.err
	}
	s.read += len(p)
	return bytes.NewReader(s.data).ReadAt(p, position)
}

func (f *encoded) writeFrom(s *source, index []byte, end int64) (entry.Written, error) {
	file := segment.File{Data: s, Size: int64(len(s.data)), Index: io.NewSectionReader(bytes.NewReader(index), 0, int64(len(index)))}
	batches, err := entry.Scan(file, manifest.Range{End: end})
	require.NoError(f, err)
	return f.Write(f.Context(), batches)
}

func TestAnEncodedEntryReadsItsSegmentOnce(t *testing.T) {
	eachEncoding(t, func(f *encoded) {
		log := entrytest.Noisy(0, 2000, 500, 500).Bytes()
		for _, index := range [][]byte{f.store.Read(entry.Index(f.Partition, f.write(st.Raw(log))).Key), nil} {
			s := &source{data: log}
			_, err := f.writeFrom(s, index, 2000)
			require.NoError(f, err)
			require.InDelta(f, len(log), s.read, 16<<10, "all but the search for the last batch")
		}
	})
}

func TestASegmentThatFailsOrShrinksLeavesNoObject(t *testing.T) {
	eachEncoding(t, func(f *encoded) {
		log := threeFrames()
		for _, from := range []int64{100_000, 1_400_000} {
			for _, cause := range []error{io.EOF, io.ErrUnexpectedEOF, errors.New("bad disk")} {
				_, err := f.writeFrom(&source{data: log, failFrom: from, err: cause}, nil, 150)
				require.ErrorContains(f, err, cause.Error())
			}
			_, err := f.writeFrom(&source{data: flipped(log, int(from))}, nil, 150)
			require.ErrorAs(f, err, new(*segment.DamageError))
		}
		require.Empty(f, f.store.Keys(f.Partition.Key("")))
	})
}

func TestTheQuotaAndTheProgressCountKafkasBytes(t *testing.T) {
	log := threeFrames()
	for _, name := range entrytest.Encodings {
		for _, buffers := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				f := newEncoded(t, name)
				if !buffers {
					f.Partition, _ = newPartition(t)
				}
				progress, began := int64(0), time.Now()
				f.Quota, f.OnProgress = quota.New(int64(len(log)/20)), func(n int64) { progress += n }
				f.write(st.Raw(log))
				require.InDelta(t, 20, time.Since(began).Seconds(), 1, name)
				require.EqualValues(t, len(log), progress, name)
			})
		}
	}
}

func TestNothingOfAnEncryptedRecordIsStoredInTheClear(t *testing.T) {
	t.Parallel()
	record := kgo.Record{
		Key: []byte("secret key"), Value: bytes.Repeat([]byte("secret value"), 100), Timestamp: time.UnixMilli(st.BaseTime),
		Headers: []kgo.RecordHeader{{Key: "secret header", Value: []byte("secret too")}},
	}
	first := st.Encoded{Magic: 2, Records: []kgo.Record{record}, Producer: 7}.Bytes()
	log := st.Join(st.Raw(first), st.Records(1, 5))
	secrets := [][]byte{[]byte("secret"), base64.StdEncoding.AppendEncode(nil, []byte("secret"))}
	for _, crc := range []uint32{binary.BigEndian.Uint32(first[17:]), manifest.Describe(first).CRC32C, manifest.Describe(log).CRC32C} {
		secrets = append(secrets, binary.BigEndian.AppendUint32(nil, crc), binary.LittleEndian.AppendUint32(nil, crc),
			binary.AppendVarint(nil, int64(crc)), strconv.AppendUint(nil, uint64(crc), 10))
	}
	for _, name := range []string{manifest.Age, manifest.ZstdAge} {
		f := newEncoded(t, name)
		whole := f.write(st.Raw(log))
		head, err := f.ShareHead(t.Context(), whole, 1)
		require.NoError(t, err)
		visible, err := json.Marshal([]manifest.Entry{whole, head.Entry})
		require.NoError(t, err)
		for _, key := range f.store.Keys("") {
			visible = append(append(visible, key...), f.store.Read(key)...)
		}
		for _, secret := range secrets {
			require.False(t, bytes.Contains(visible, secret), "%s has %q", name, secret)
		}
	}
}

func TestASharedHeadIsWhatACopyWouldBe(t *testing.T) {
	t.Parallel()
	log := st.Batches{st.Txn(7, 0, 5), st.Txn(8, 5, 10), st.Marker(7, 10, st.Abort)}
	log = append(append(log, entrytest.Noisy(11, 60, 5000, 5000).InEpoch(1)...), st.Marker(8, 60, st.Commit).InEpoch(2))
	for _, name := range []string{manifest.Age, manifest.ZstdAge} {
		f := newEncoded(t, name)
		e := f.write(log)
		shared := e.LogName()
		for _, c := range []struct{ offset, batches int64 }{{40, 32}, {11, 3}, {7, 1}} {
			head, err := f.ShareHead(t.Context(), e, c.offset)
			require.NoError(t, err)
			copied, err := entrytest.Write(t.Context(), f.Writer, 0, log[:c.batches])
			require.NoError(t, err)
			copied.Stem, copied.Encoding, copied.Stored = head.Stem, head.Encoding, head.Stored
			require.Equal(t, copied, *head, fmt.Sprint(c))

			e = head.Entry
			require.Equal(t, shared, e.LogName())
			require.Empty(t, entry.Verify(t.Context(), f.Partition, e, f.key.Keyring))
			got, err := f.log(e).ReadAll(t.Context())
			require.NoError(t, err)
			require.True(t, bytes.Equal(log[:c.batches].Bytes(), got))
		}
		none, err := f.ShareHead(t.Context(), e, 4)
		require.NoError(t, err)
		require.Nil(t, none)
	}
}
