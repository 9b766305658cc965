package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
)

// settle ends the load, lets the agents catch up, and stops them.
func (t *trial) settle(ctx context.Context) error {
	t.note("settling")
	// Otherwise the archive would never have been the only copy.
	if err := t.waitDropped(ctx, partitionsOf(t.topics.plain, t.topics.transactional), nil); err != nil {
		return errors.Join(err, t.load.failed())
	}
	if err := t.load.finish(); err != nil {
		return err
	}
	ends, err := t.stableEnds(ctx)
	if err != nil {
		return err
	}
	if err := t.watch.waitCovered(ctx, ends); err != nil {
		return err
	}
	err = together(t.agents, (*agent).stop)
	t.delayed.Lock()
	defer t.delayed.Unlock()
	return errors.Join(err, t.watch.check(ctx))
}

// judge reads the archive back, with no help from the brokers.
func (t *trial) judge(ctx context.Context) error {
	// gc goes first, so that the other checks would see it take too much.
	swept, err := t.commands.output(ctx, "gc")
	if err != nil {
		return err
	}
	t.note("gc: %s", strings.TrimSpace(string(swept)))
	verified, err := t.commands.output(ctx, "verify", "--deep")
	t.note("verify: %s", strings.TrimSpace(string(verified)))
	for _, topic := range t.topics.names() {
		err = errors.Join(err, t.judgeTopic(ctx, topic, "read-committed", t.load.of(topic)))
	}
	err = errors.Join(err, t.judgeTopic(ctx, t.topics.transactional, "read-uncommitted", ignoringOutcomes(t.load.of(t.topics.transactional))))
	in, listErr := t.takeInventory(ctx)
	if listErr != nil {
		return errors.Join(err, listErr)
	}
	return errors.Join(err, checkOrphans(in))
}

func (t *trial) judgeTopic(ctx context.Context, topic, isolation string, ledger []sent) error {
	read, err := t.commands.consume(ctx, topic, isolation)
	if err != nil {
		return err
	}
	t.note("%s, %s: %d records sent, %d read", topic, isolation, len(ledger), len(read))
	if len(ledger) == 0 {
		return fmt.Errorf("nothing was sent to %s", topic)
	}
	if err := checkRecords(ledger, read, topic == t.topics.compacted); err != nil {
		return fmt.Errorf("%s, %s:\n%w", topic, isolation, err)
	}
	return nil
}

func (t *trial) takeInventory(ctx context.Context) (in inventory, err error) {
	if in.entries, err = jsonLines[entry](ctx, t.commands, "ls", "--entries", "--json"); err != nil {
		return in, err
	}
	type verdict struct{ Kept []struct{ Key string } }
	verdicts, err := jsonLines[verdict](ctx, t.commands, "verify", "--json", "--topic", t.topics.compacted)
	if err != nil {
		return in, err
	}
	for _, v := range verdicts {
		for _, kept := range v.Kept {
			in.kept = append(in.kept, kept.Key)
		}
	}
	for object, err := range t.bucket.List(ctx, "") {
		if err != nil {
			return in, fmt.Errorf("list the bucket: %w", err)
		}
		in.keys = append(in.keys, object.Key)
		if path.Base(object.Key) == manifestName {
			pages, err := t.pagesOf(ctx, object.Key)
			if in.pages = append(in.pages, pages...); err != nil {
				return in, fmt.Errorf("read %s: %w", object.Key, err)
			}
		}
	}
	for upload, err := range t.bucket.Unfinished(ctx, "") {
		if err != nil {
			return in, fmt.Errorf("list the unfinished uploads: %w", err)
		}
		in.unfinished = append(in.unfinished, upload.Key)
	}
	return in, nil
}

// pagesOf reads a manifest as a second reader would, since no command shows pages.
func (t *trial) pagesOf(ctx context.Context, manifestKey string) (keys []string, _ error) {
	data, _, err := t.bucket.Get(ctx, manifestKey)
	if err != nil {
		return nil, err
	}
	var manifest struct{ Pages []struct{ Name string } }
	err = json.Unmarshal(data, &manifest)
	for _, page := range manifest.Pages {
		keys = append(keys, path.Join(path.Dir(manifestKey), page.Name))
	}
	return keys, err
}
