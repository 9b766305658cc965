package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// onTerminal runs cmd with a pseudo-terminal as its standard error.
func onTerminal(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer screen.Close()
	fd := int(screen.Fd())
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	require.NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	cmd.Stderr = terminal
	child := start(t, cmd)
	require.NoError(t, terminal.Close())
	shown := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(screen) // it ends with EIO when the child does
		shown <- text
	}()
	ended := child.wait()
	ended.stderr = string(<-shown)
	return ended
}

// slowBackfill takes long enough for a bar to be drawn several times.
func slowBackfill(t *testing.T) *exec.Cmd {
	dir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
	p := dir.Partition("orders", 0, segmenttest.TopicID)
	for offset := range int64(16) {
		p.Append(0, segmenttest.Batch{First: offset, Value: make([]byte, 128<<10)})
	}
	p.SetHighWatermark(16)
	return command(t, "backfill", "--log-dir", dir.Path, "--store", testenv.Directory(t).URL, "--upload-rate", "1MiB/s")
}

func TestProgressBarOnATerminal(t *testing.T) {
	t.Parallel()
	ended := onTerminal(t, slowBackfill(t))
	require.Contains(t, ended.ok(t), "Copied 16 records")
	require.Regexp(t, `\r *\d+% \|█+[^\r]*2\.0 MiB`, ended.stderr)
	require.NotContains(t, ended.stdout, "\r")
}

func TestNoProgressBarElsewhere(t *testing.T) {
	t.Parallel()
	ended := start(t, slowBackfill(t)).wait()
	require.Contains(t, ended.ok(t), "Copied 16 records")
	require.NotRegexp(t, "[\r\x1b%]", ended.stdout+ended.stderr)
}
