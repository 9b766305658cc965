package status

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Seconds spells a length of time in its two largest units, rounding down.
func Seconds(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	both := func(n int64, unit string, m int64, smaller string) string {
		if m == 0 {
			return fmt.Sprint(n, unit)
		}
		return fmt.Sprint(n, unit, m, smaller)
	}
	switch s := int64(min(max(seconds, 0), 1e15)); {
	case s >= day:
		return both(s/day, "d", s%day/hour, "h")
	case s >= hour:
		return both(s/hour, "h", s%hour/minute, "m")
	case s >= minute:
		return both(s/minute, "m", s%minute, "s")
	default:
		return fmt.Sprint(s, "s")
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Lag spells the size and age of what waits to be archived.
func (p Partition) Lag() string {
	if p.LagBytes == 0 {
		return "-"
	}
	return size(p.LagBytes) + ", " + Seconds(p.LagSeconds)
}

// Margin spells MarginSeconds.
func (p Partition) Margin() string {
	if p.MarginSeconds == nil {
		return "-"
	}
	return Seconds(*p.MarginSeconds)
}

// Uptime spells how long the agent has run.
func (r Report) Uptime() string { return Seconds(r.Time.Sub(r.Started).Seconds()) }

// Held spells how much deleted data the agent keeps on disk.
func (r Report) Held() string { return size(r.HeldBytes) + " of " + size(r.MaxHeldBytes) }

// Lag spells the size of all that waits to be archived.
func (r Report) Lag() string {
	var bytes int64
	for _, p := range r.Partitions {
		bytes += p.LagBytes
	}
	return size(bytes)
}

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// timestamp spells a record's time in UTC.
func timestamp(ms *int64) string {
	if ms == nil {
		return "-"
	}
	return time.UnixMilli(*ms).UTC().Format(time.DateTime)
}

// Health spells the agent's own state.
func (r Report) Health() string {
	switch {
	case len(r.Problems) > 0:
		return "unhealthy"
	case !r.Ready:
		return "not ready"
	}
	return "healthy"
}

func (c Count) String() string {
	if c.State == HasGaps {
		return fmt.Sprint(c.Partitions, " with gaps")
	}
	return fmt.Sprint(c.Partitions, " ", c.State)
}
