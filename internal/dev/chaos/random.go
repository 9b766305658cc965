package chaos

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"
)

// random makes the choices of one goroutine.
type random struct{ *rand.Rand }

func newRandom(seed uint64) random { return random{rand.New(rand.NewPCG(seed, 0))} }

func (rng random) coinFlip() bool { return rng.IntN(2) == 0 }

func (rng random) between(least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least))).Truncate(time.Millisecond)
}

// hex returns so many digits, which must be a multiple of 16.
func (rng random) hex(digits int) string {
	var raw []byte
	for range digits / 16 {
		raw = binary.BigEndian.AppendUint64(raw, rng.Uint64())
	}
	return hex.EncodeToString(raw)
}

func pick[T any](rng random, from []T) T { return from[rng.IntN(len(from))] }
