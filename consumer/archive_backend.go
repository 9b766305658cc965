package consumer

import (
	"context"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archivebroker"
	"github.com/sediment-kafka/sediment/manifest"
)

// brokerHost cannot be resolved, so a connection that misses Dial reaches nothing.
const brokerHost = "archive.invalid"

// archiveBackend is the archive without a cluster.
type archiveBackend struct {
	reader *archive.Reader
	broker *archivebroker.Broker
}

func openArchiveBackend(ctx context.Context, url string, options Options) (*archiveBackend, error) {
	readerOptions, err := options.readerOptions()
	if err != nil {
		return nil, err
	}
	source, err := openStore(ctx, url, options.Store)
	if err != nil {
		return nil, err
	}
	opened, err := manifest.Open(ctx, source, options.Cluster)
	if err != nil {
		return nil, err
	}
	a := &archiveBackend{reader: archive.NewReader(opened, readerOptions)}
	err = a.reader.CheckTopicID(ctx)
	if err == nil {
		a.broker, err = archivebroker.New(a.reader,
			archivebroker.Options{Host: brokerHost, StateDir: options.StateDir, OnError: options.OnError})
	}
	if err != nil {
		a.reader.Close()
		return nil, err
	}
	return a, nil
}

func (a *archiveBackend) connect(context.Context, string, string) (serveFunc, error) {
	return a.broker.ServeConn, nil
}

func (a *archiveBackend) close() error {
	defer a.reader.Close()
	return a.broker.Close()
}
