package segment

import "hash/crc32"

// A CRC is linear: crc(a ‖ b) = shift(crc(a), len(b)) ^ crc(b). So the pass that
// checks a batch also gives the checksum of the whole yield, and of any part of it.

// minDerived is the length from which that is faster than a second pass.
const minDerived = 4 << 10

// one is the polynomial 1, in the reflected bit order of a CRC.
const one = 1 << 31

// powers[i][b] is x to the number of bits in b × 256^i bytes.
var powers = func() (table [8][256]uint32) {
	step := uint32(one >> 8)
	for i := range table {
		power := uint32(one)
		for b := range table[i] {
			table[i][b], power = power, multiply(power, step)
		}
		step = power
	}
	return table
}()

// multiply returns a × b modulo the Castagnoli polynomial.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}

func shift(crc uint32, bytes int64) uint32 {
	for i := 0; bytes > 0; i, bytes = i+1, bytes>>8 {
		crc = multiply(powers[i][byte(bytes)], crc)
	}
	return crc
}

// checksum is the CRC32C of all that a scanner has yielded.
type checksum struct {
	crc  uint32
	size int64
	// partCRC and partSize are the same where the last part ended.
	partCRC  uint32
	partSize int64
}

func (c *checksum) add(p []byte) {
	c.crc, c.size = crc32.Update(c.crc, castagnoli, p), c.size+int64(len(p))
}

// derive adds bytes that took another CRC32C from before to after.
func (c *checksum) derive(before, after uint32, bytes int64) {
	c.crc, c.size = shift(c.crc^before, bytes)^after, c.size+bytes
}

// sinceLastPart returns the CRC32C of what was added since it was last called.
func (c *checksum) sinceLastPart() uint32 {
	crc := c.crc ^ shift(c.partCRC, c.size-c.partSize)
	c.partCRC, c.partSize = c.crc, c.size
	return crc
}
