package keys

// ChunkSize is how much content one of age's chunks holds. Each is read whole.
const ChunkSize = 64 << 10

const (
	tagSize            = 16
	encryptedChunkSize = ChunkSize + tagSize
)

// EncryptedSize returns the size of an object with a header of one size and content of another.
func EncryptedSize(header, plain int64) int64 {
	return header + plain + tagSize*max((plain+ChunkSize-1)/ChunkSize, 1)
}

// ChunkAt returns the part of an object that decrypts to the byte at a position. The last chunk may end sooner.
func ChunkAt(header, position int64) (from, to int64) {
	from = header + position/ChunkSize*encryptedChunkSize
	return from, from + encryptedChunkSize
}

// LastChunks returns where the chunks start that hold the last n bytes of an object's content, for n above 0.
func LastChunks(header, size, n int64) int64 {
	chunks := (size - header + encryptedChunkSize - 1) / encryptedChunkSize
	from, _ := ChunkAt(header, max(size-header-chunks*tagSize-n, 0))
	return from
}
