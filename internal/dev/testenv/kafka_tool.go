package testenv

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// kafkaVersion has the same default as tools/fetch.
func kafkaVersion() string { return cmp.Or(os.Getenv("KAFKA_VERSION"), "4.4.0") }

func kafkaTool() string { return "kafka-" + kafkaVersion() }

// KafkaAtLeast reports whether the brokers under test are of this version or a later one.
func KafkaAtLeast(major, minor int) bool {
	var haveMajor, haveMinor int
	_, _ = fmt.Sscanf(kafkaVersion(), "%d.%d", &haveMajor, &haveMinor) // A malformed version has no jars.
	return haveMajor > major || haveMajor == major && haveMinor >= minor
}

// FindKafka returns an error that says what is missing if StartKafka cannot work here.
func FindKafka() error {
	if _, err := exec.LookPath("java"); err != nil {
		return fmt.Errorf("find Java: %w", err)
	}
	_, err := findTool(kafkaTool())
	return err
}

// NeedKafka skips a test that calls StartKafka itself if that cannot work here.
// Under CI=true it fails the test.
func NeedKafka(tb testing.TB) {
	tb.Helper()
	toolDir(tb, kafkaTool())
}

// javaArgs trades peak speed for a quick start and little memory.
func javaArgs(jars string, args ...string) []string {
	return append([]string{
		"-Xms64m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-cp", filepath.Join(jars, "*"),
	}, args...)
}

func runKafkaClass(ctx context.Context, jars, class string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, "java", append(javaArgs(jars, class), args...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("run %s: %w\n%s", class, err, output)
	}
	return string(output), nil
}

// KafkaTool runs one of Kafka's main classes, such as
// org.apache.kafka.tools.GetOffsetShell, and returns its standard output and
// error together. It fails the test unless the tool exits with 0.
func KafkaTool(tb testing.TB, class string, args ...string) string {
	tb.Helper()
	output, err := runKafkaClass(tb.Context(), toolDir(tb, kafkaTool()), class, args...)
	require.NoError(tb, err)
	return output
}

// Tool is [KafkaTool] for programs that are not tests.
func (c *Cluster) Tool(ctx context.Context, class string, args ...string) (string, error) {
	return runKafkaClass(ctx, c.Brokers[0].jars, class, args...)
}

// DumpLogSegments runs Kafka's kafka-dump-log.sh. That tool exits with 0 even
// when it finds damage, so check what it printed.
func DumpLogSegments(tb testing.TB, args ...string) string {
	tb.Helper()
	// Kafka moved the class in the course of 4.x.
	class := "org.apache.kafka.tools.DumpLogSegments"
	jar, err := zip.OpenReader(filepath.Join(toolDir(tb, kafkaTool()), "kafka-tools-"+kafkaVersion()+".jar"))
	require.NoError(tb, err)
	defer jar.Close()
	if _, err := fs.Stat(jar, strings.ReplaceAll(class, ".", "/")+".class"); err != nil {
		class = "kafka.tools.DumpLogSegments"
	}
	return KafkaTool(tb, class, args...)
}
