// Command demo shows Sediment at work, and checks what it shows. It runs the
// agent beside a real broker or, where there is none, backfills a recorded log
// directory. "make demo" builds what it needs and runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func main() {
	binary := flag.String("sediment", "bin/sediment", "the `program` to show")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	play := live
	if err := testenv.FindKafka(); err != nil {
		play = recorded
	}
	err := perform(ctx, os.Stdout, *binary, play)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

// perform plays in a temporary directory, and removes it whatever happens.
func perform(ctx context.Context, out io.Writer, binary string, play func(context.Context, *stage) error) (err error) {
	s := &stage{out: out}
	if s.binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	if _, err := os.Stat(s.binary); err != nil {
		return fmt.Errorf(`%w; "make demo" builds it`, err)
	}
	if s.dir, err = os.MkdirTemp("", "sediment-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	return play(ctx, s)
}
