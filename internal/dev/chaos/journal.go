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

func (s *scenario) openJournal(seed uint64) {
	var err error
	s.dir, err = os.MkdirTemp("", fmt.Sprintf("sediment-chaos-seed%d-", seed))
	require.NoError(s.tb, err)
	s.journal, err = os.Create(filepath.Join(s.dir, "journal.log"))
	require.NoError(s.tb, err)
}

// logf writes to the journal, whose times match those in the logs beside it.
func (s *scenario) logf(format string, args ...any) {
	line := time.Now().Format("15:04:05.000 ") + fmt.Sprintf(format, args...) + "\n"
	fmt.Fprint(s.journal, line)
	fmt.Fprint(s.tb.Output(), line)
}

// saveOnFailure removes the scenario's directory if it has passed, and otherwise completes it.
func (s *scenario) saveOnFailure() {
	defer s.journal.Close()
	if !s.tb.Failed() {
		require.NoError(s.tb, os.RemoveAll(s.dir))
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	ledger, err := json.MarshalIndent(s.load.lines(), "", " ")
	err = errors.Join(err, s.save("ledger.json", ledger), s.saveBucket(ctx))
	for _, broker := range s.kafka.Brokers {
		log, readErr := os.ReadFile(broker.OutputPath)
		err = errors.Join(err, readErr, s.save(fmt.Sprintf("broker-%d.log", broker.ID), log))
	}
	s.logf("kept the journal, the logs, the ledger and a copy of the bucket in %s", s.dir)
	require.NoError(s.tb, err)
}

// saveBucket makes a copy that every command takes as its --store.
func (s *scenario) saveBucket(ctx context.Context) error {
	for object, err := range s.bucket.List(ctx, "") {
		var data []byte
		if err == nil {
			data, _, err = s.bucket.Get(ctx, object.Key)
		}
		if err == nil {
			err = s.save(filepath.Join("bucket", object.Key), data)
		}
		if err != nil {
			return fmt.Errorf("copy the bucket: %w", err)
		}
	}
	return nil
}

func (s *scenario) save(name string, data []byte) error {
	path := filepath.Join(s.dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
}
