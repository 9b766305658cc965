package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// KafkaToolCommand is [KafkaTool] for a test that starts and stops the process itself.
func KafkaToolCommand(tb testing.TB, class string, args ...string) *exec.Cmd {
	tb.Helper()
	return exec.Command("java", append(javaArgs(toolDir(tb, kafkaTool()), class), args...)...)
}

// RecentKcat returns kcat with a librdkafka that checks leader epochs. Those before 2.1, such as Debian 12's, do not.
func RecentKcat(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := exec.Command(need(tb, "kcat", exec.LookPath), append([]string{"-F", os.DevNull}, args...)...)
	cmd.Env = append(os.Environ(), "LD_PRELOAD="+filepath.Join(toolDir(tb, "librdkafka"), "lib", "librdkafka.so.1"))
	return cmd
}
