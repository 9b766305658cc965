package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// download saves entries under the names that Kafka gives to segments.
func (r *rig) download(entries []line) (dir string) {
	dir = r.t.TempDir()
	for _, entry := range entries {
		for _, suffix := range []string{".log", ".index", ".timeindex"} {
			require.NoError(r.t, os.WriteFile(kafkaName(dir, entry, suffix), r.object(entry.sibling(suffix)), 0o600))
		}
	}
	return dir
}

func kafkaName(dir string, entry line, suffix string) string {
	return filepath.Join(dir, fmt.Sprintf("%020d%s", entry.Start, suffix))
}

// dump returns what Kafka's tool prints about all files of a directory.
func dump(t *testing.T, dir string) string {
	t.Helper()
	return testenv.DumpLogSegments(t, "--files", strings.Join(glob(t, dir, "*"), ","))
}

var (
	validBatch = regexp.MustCompile(`^baseOffset: \d+ lastOffset: \d+ count: (\d+) .* isvalid: true$`)
	// otherValidLine is all else that the tool prints when it has no complaint.
	otherValidLine = regexp.MustCompile(`^(Dumping \S+|Log starting offset: \d+|offset: \d+ position: \d+|timestamp: \d+ offset: \d+)$`)
)

// readDump counts the records of valid batches, and returns each line that is not a valid one.
func readDump(text string) (records int64, complaints []string) {
	for printed := range strings.Lines(text) {
		printed = strings.TrimSpace(printed)
		if batch := validBatch.FindStringSubmatch(printed); batch != nil {
			count, _ := strconv.ParseInt(batch[1], 10, 64) // it has only digits
			records += count
		} else if printed != "" && !otherValidLine.MatchString(printed) {
			complaints = append(complaints, printed)
		}
	}
	return records, complaints
}

func requireKafkaReads(t *testing.T, dir string, entries []line) {
	t.Helper()
	text := dump(t, dir)
	records, complaints := readDump(text)
	require.Empty(t, complaints)
	require.Equal(t, entries[len(entries)-1].End-entries[0].Start, records)
	require.Equal(t, 3*len(entries), strings.Count(text, "Dumping "))
	require.Greater(t, strings.Count(text, "\noffset: "), len(entries), "entries of the offset indexes")
	require.GreaterOrEqual(t, strings.Count(text, "\ntimestamp: "), len(entries), "entries of the time indexes")
}

// The tool exits with 0 whatever it finds, so this shows that its text is read rightly.
func TestKafkaToolNoticesDamage(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(400)
	p.waitCheckpointed()
	r.startBackfill().wait().ok(t)
	entries := p.entries()
	dir := r.download(entries)

	flipBit(t, kafkaName(dir, entries[0], ".log"), 500)
	flipBit(t, kafkaName(dir, entries[1], ".index"), 3)     // the first entry's offset
	flipBit(t, kafkaName(dir, entries[2], ".timeindex"), 7) // the first entry's timestamp
	_, complaints := readDump(dump(t, dir))

	text := strings.Join(complaints, "\n")
	require.Contains(t, text, "isvalid: false")
	require.Contains(t, text, "Mismatches in :"+kafkaName(dir, entries[1], ".index"))
	require.Contains(t, text, "Found timestamp mismatch in :"+kafkaName(dir, entries[2], ".timeindex"))
}

func TestKafkaToolReadsALogUnderItsOwnName(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(250)
	p.waitCheckpointed()
	r.startBackfill().wait().ok(t)

	var files []string
	for _, entry := range p.entries() {
		files = append(files, filepath.Join(strings.TrimPrefix(r.bucket.URL, "file://"), entry.Key))
	}
	records, complaints := readDump(testenv.DumpLogSegments(t, "--files", strings.Join(files, ",")))
	require.Empty(t, complaints)
	require.EqualValues(t, 250, records)
}
