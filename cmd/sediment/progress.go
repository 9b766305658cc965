package main

import (
	"io"
	"time"

	"github.com/rs/zerolog"
	"github.com/schollz/progressbar/v3"
)

// progressPeriod is how often progress is logged where there is no terminal.
const progressPeriod = 10 * time.Second

// progress shows a bar on a terminal, and log lines elsewhere.
type progress struct {
	stderr io.Writer
	log    zerolog.Logger
	bar    *progressbar.ProgressBar
	logged time.Time
	// doing is the message of the log lines.
	doing string
}

func newProgress(stderr io.Writer, log zerolog.Logger) *progress {
	return &progress{stderr: stderr, log: log, logged: time.Now(), doing: "copying"}
}

func (p *progress) update(done, total int64) {
	if p.bar == nil && done == 0 && total > 0 && isTerminal(p.stderr) {
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.stderr), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true),
			progressbar.OptionShowCount(), progressbar.OptionFullWidth(), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
	switch {
	case p.bar != nil:
		if total > 0 && total != p.bar.GetMax64() { // a copy finds its work as it goes
			p.bar.ChangeMax64(total)
		}
		if p.bar.IsFinished() && done < total {
			p.bar.Reset()
		}
		_ = p.bar.Set64(done) // a terminal that fails is no reason to stop
	case time.Since(p.logged) > progressPeriod:
		p.logged = time.Now()
		p.log.Info().Int64("bytes", done).Int64("total_bytes", total).Msg(p.doing)
	}
}

func (p *progress) finish() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
