package archive

import (
	"math"
	"time"
)

const (
	minBlockSize, maxBlockSize = 8 << 10, 8 << 20
	// A request costs money, and as much CPU at both ends as some hundred KiB of its body. So
	// a client starts with firstBlockSize, and its window is not divided below cheapBlockSize.
	firstBlockSize, cheapBlockSize = 256 << 10, 1 << 20
	// blocksInWindow is how many requests share a window, so that they overlap.
	blocksInWindow = 12
	// minAllowance lets a client that has not read much yet wait for many partitions at once.
	minAllowance = 32 * firstBlockSize
	// headStart counts as read by a client that is known to read everything.
	headStart = 8 << 20
	// paceHalfLife is how soon a client's speed is forgotten.
	paceHalfLife = 2 * time.Second
	// Among more than fewClients, or where much has gone unread, clients earn read-ahead slowly.
	fewClients = 4
)

// windowInputs is what decides how much of the cache one client gets.
type windowInputs struct {
	// room is what all clients may pin, and free is what is left of it.
	room, free int64
	// clients counts those that have blocks pinned or wait for one, with this one.
	clients int64
	// read is the bytes that this client has read to the end of their blocks. recent is those of its last few seconds.
	read, recent int64
	// wasteful means that clients have lately left too much unread.
	wasteful bool
	// largestBlock and largestWindow are what the read rate allows.
	largestBlock, largestWindow int64
}

// window is a client's part of the cache. Its partitions take turns in it, so
// that blocks stay large however many partitions there are.
type window struct {
	// allowance is the most that it may pin for partitions that it waits for.
	allowance int64
	// ahead is how much it may pin before it asks.
	ahead     int64
	blockSize int64
}

// share is each client's part. A quarter stays free, so that a new client need not wait for the others to read on.
func (in windowInputs) share() int64 { return in.room * 3 / 4 / in.clients }

func (in windowInputs) window() window {
	share := in.share()
	// A client may leave at any time, so it earns its window by reading. A slow one needs little.
	earned := 4 * in.read
	if in.wasteful || in.clients > fewClients {
		earned = in.read / 8
	}
	ahead := min(share, earned, 4*in.recent, in.largestWindow)
	size := max(ahead/blocksInWindow, min(ahead, cheapBlockSize), min(share, firstBlockSize))
	size = min(size, in.free/4, in.largestBlock)
	return window{allowance: min(share, max(ahead, minAllowance)), ahead: ahead, blockSize: max(size, minBlockSize)}
}

// pace is a sum of bytes in which each counts for less as it ages.
type pace struct {
	bytes   float64
	updated time.Time
}

func (p *pace) at(now time.Time) float64 {
	return p.bytes * math.Exp2(-now.Sub(p.updated).Seconds()/paceHalfLife.Seconds())
}

func (p *pace) add(bytes int64, now time.Time) { *p = pace{p.at(now) + float64(bytes), now} }

// largestBlock is at most an eighth of a second's rate, since records reach a client a block at a time.
func (r *Reader) largestBlock() int64 {
	return max(minBlockSize, min(maxBlockSize, r.cache.PinLimit()/blocksInWindow, r.downloads.bytesPer(time.Second/8)))
}

// countWaste keeps the balance of bytes that clients have left unread, against a
// tenth of those that they have read. The balance is bounded, so that it soon recovers.
func (r *Reader) countWaste(read, unread int64) {
	most := r.cache.PinLimit() / 4
	r.wasteMu.Lock()
	defer r.wasteMu.Unlock()
	r.waste = min(max(r.waste+unread-read/10, -most), most)
}

func (r *Reader) wasteful() bool {
	r.wasteMu.Lock()
	defer r.wasteMu.Unlock()
	return r.waste > 0
}
