package chaos

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// transact writes transactions across the partitions of home's topic. After an
// error a new client takes over the transactional id, which ends what was open.
func (p *producer) transact(ctx context.Context, home partition) error {
	for {
		client, err := p.load.newClient(kgo.TransactionalID(p.name), kgo.TransactionTimeout(waitTimeout))
		if err != nil {
			return err
		}
		for err == nil {
			err = p.transaction(ctx, client, partitionsOf(home.Topic))
			if p.load.stopping.Err() != nil {
				break
			}
		}
		client.Close()
		if err == nil || ctx.Err() != nil {
			return err
		}
		sleep(ctx, pollInterval)
	}
}

// transaction lasts up to a few seconds, so that many span entries. A third are aborted.
func (p *producer) transaction(ctx context.Context, client *kgo.Client, partitions []partition) error {
	p.load.transacting.RLock()
	defer p.load.transacting.RUnlock()
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []record
	name, result := fmt.Sprintf("the transaction after %s#%d", p.name, p.records), aborted
	defer func() { p.load.add(records, result, name) }()
	for range 1 + p.rng.IntN(10) {
		to := pick(p.rng, partitions)
		if !p.await(to) {
			break
		}
		batch, err := p.send(ctx, client, to)
		records = append(records, batch...)
		if err != nil {
			return err
		}
	}
	if p.rng.IntN(3) == 0 {
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	result = inDoubt
	err := client.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		result = committed
	}
	return err
}
