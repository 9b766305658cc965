package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"
)

func (t *trial) openJournal(seed uint64) {
	var err error
	t.dir, err = os.MkdirTemp("", fmt.Sprintf("sediment-chaos-seed%d-", seed))
	require.NoError(t.tb, err)
	t.journal, err = os.Create(filepath.Join(t.dir, "journal.log"))
	require.NoError(t.tb, err)
}

// note writes to the journal, whose times match those in the logs beside it.
func (t *trial) note(format string, args ...any) {
	line := time.Now().Format("15:04:05.000 ") + fmt.Sprintf(format, args...) + "\n"
	fmt.Fprint(t.journal, line)
	fmt.Fprint(t.tb.Output(), line)
}

// keepEvidence removes the trial's directory if it has passed, and otherwise completes it.
func (t *trial) keepEvidence() {
	defer t.journal.Close()
	if !t.tb.Failed() {
		require.NoError(t.tb, os.RemoveAll(t.dir))
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ledger, err := json.MarshalIndent(t.load.lines(), "", " ")
	err = errors.Join(err, t.keep("ledger.json", ledger), t.keepBucket(ctx))
	for _, broker := range t.kafka.Brokers {
		log, readErr := os.ReadFile(broker.OutputPath)
		err = errors.Join(err, readErr, t.keep(fmt.Sprintf("broker-%d.log", broker.ID), log))
	}
	t.note("kept the journal, the logs, the ledger and a copy of the bucket in %s", t.dir)
	require.NoError(t.tb, err)
}

// keepBucket makes a copy that every command takes as its --store.
func (t *trial) keepBucket(ctx context.Context) error {
	for object, err := range t.bucket.List(ctx, "") {
		var data []byte
		if err == nil {
			data, _, err = t.bucket.Get(ctx, object.Key)
		}
		if err == nil {
			err = t.keep(filepath.Join("bucket", object.Key), data)
		}
		if err != nil {
			return fmt.Errorf("copy the bucket: %w", err)
		}
	}
	return nil
}

func (t *trial) keep(name string, data []byte) error {
	path := filepath.Join(t.dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
}
