package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// MirrorMaker returns connect-mirror-maker.sh for a properties file. It has no REST server unless the file asks for one.
func MirrorMaker(tb testing.TB, properties string) *exec.Cmd {
	tb.Helper()
	jars := toolDir(tb, "mirror-maker")
	return exec.Command("java", javaArgs(jars, "org.apache.kafka.connect.mirror.MirrorMaker", properties)...)
}

// SparkRead returns a local Spark that reads its Kafka source with these options, each NAME=VALUE.
// It writes a line to the file output for each row: partition, offset, timestamp and value.
func SparkRead(tb testing.TB, output string, options ...string) *exec.Cmd {
	tb.Helper()
	jars, dir := toolDir(tb, "spark"), tb.TempDir()
	source := filepath.Join(jars, "..", "..", "internal", "dev", "testenv", "tools", "SparkRead.java")
	args := []string{"-Xmx768m", "-Djava.io.tmpdir=" + dir} // Spark refuses a heap below 450 MiB
	// spark-submit opens these too.
	for _, name := range []string{"java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"} {
		args = append(args, "--add-opens=java.base/"+name+"=ALL-UNNAMED")
	}
	cmd := exec.Command("java", javaArgs(jars, slices.Concat(args, []string{source, output}, options)...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost")
	return cmd
}
