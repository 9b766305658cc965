package azure

import (
	"crypto/rand"
	"hash/crc64"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// The sizes and offsets reach each of the library's code paths.
func TestTheChecksumIsTheOneThatTheSDKComputes(t *testing.T) {
	table := crc64.MakeTable(0x9A6C9329AC4BC9B5)
	data := make([]byte, parts.Size+16)
	_, _ = rand.Read(data) // It never fails.
	for _, size := range []int{0, 1, 63, 64, 127, 128, 143, 1023, 1024, 1153, 1<<20 + 1, parts.Size} {
		for _, offset := range []int{0, 1, 15} {
			body := data[offset:][:size]
			want := blob.TransferValidationTypeCRC64(crc64.Checksum(body, table))
			require.Equal(t, want, checksum(parts.Of(body)), "%d bytes at %d", size, offset)
		}
	}
}
