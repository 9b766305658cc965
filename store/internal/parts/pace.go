package parts

import "io"

// pacer is a body that limits its own rate. Held back only as it is read, it
// would still reach the network in bursts as large as the pool. So a stream
// calls Pace once, before the first read. The body then yields at full speed,
// and each byte that is sent, retries too, first passes the returned function.
type pacer interface {
	Pace() func(want int) (allowed int, err error)
}

type pace func(want int) (allowed int, err error)

func unpaced(want int) (int, error) { return want, nil }

func paceOf(body io.Reader) pace {
	if p, ok := body.(pacer); ok {
		return p.Pace()
	}
	return unpaced
}
