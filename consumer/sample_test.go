package consumer_test

import (
	"context"
	"os"
	"path/filepath"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/uploader"
)

// sampleArchive archives the recorded log directory. An example has no test to fail, so it panics.
func sampleArchive() (url string, remove func()) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "sediment-example-")
	check(err)
	url, logDir := filepath.Join(dir, "archive"), filepath.Join(dir, "logs")
	check(testenv.CopyRecordedLogDir(logDir))
	target, err := storeurl.Open(context.Background(), url, storeurl.Options{Write: true})
	check(err)
	check(backfill(context.Background(), logDir, target))
	return url, func() { check(os.RemoveAll(dir)) }
}

func backfill(ctx context.Context, logDir string, target store.Store) error {
	_, err := uploader.Backfill(ctx, uploader.BackfillOptions{Options: uploader.Options{LogDirs: []string{logDir}, Store: target}})
	return err
}
