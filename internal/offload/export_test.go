package offload

import (
	"context"

	"github.com/sediment-kafka/sediment/manifest"
)

const BatchSize = batchSize

func (o *Offloader) Round(ctx context.Context, archive *manifest.Archive) { o.round(ctx, archive) }
