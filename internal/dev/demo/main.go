// Command demo shows Sediment at work, and checks what it shows. It has the
// agent offload a real broker or, where there is none, backfills a recorded log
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
	script := live
	if err := testenv.FindKafka(); err != nil {
		script = recorded
	}
	err := runDemo(ctx, os.Stdout, *binary, script)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

// runDemo runs a script in a temporary directory, and removes it whatever happens.
func runDemo(ctx context.Context, out io.Writer, binary string, script func(context.Context, *demo) error) (err error) {
	d := &demo{out: out}
	d.binary, err = filepath.Abs(binary)
	if err != nil {
		return err
	}
	if _, err := os.Stat(d.binary); err != nil {
		return fmt.Errorf(`%w; "make demo" builds it`, err)
	}
	d.dir, err = os.MkdirTemp("", "sediment-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	return script(ctx, d)
}
