package chaos

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// drain ends the load, lets the agents catch up, and stops them.
func (s *scenario) drain(ctx context.Context) error {
	s.logf("draining")
	// Otherwise the archive would never have been the only copy.
	if err := s.waitDeleted(ctx, partitionsOf(s.topics.plain, s.topics.transactional), nil); err != nil {
		return errors.Join(err, s.load.failed())
	}
	if err := s.waitExpiredAndCompacted(ctx); err != nil {
		return errors.Join(err, s.load.failed())
	}
	if err := s.waitRewritten(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.load.finish(), s.rewrites.finish()); err != nil {
		return err
	}
	ends, err := s.stableEnds(ctx)
	if err != nil {
		return err
	}
	if err := s.monitor.waitCovered(ctx, ends); err != nil {
		return err
	}
	if s.mode == offloading {
		if err := s.waitLogsSmall(ctx); err != nil {
			return err
		}
	}
	err = inParallel(s.agents, (*agent).stop)
	s.delayed.Lock()
	defer s.delayed.Unlock()
	return errors.Join(err, s.monitor.check(ctx))
}

// checkArchive reads the archive back, with no help from the brokers.
func (s *scenario) checkArchive(ctx context.Context) error {
	// gc goes first, so that the other checks would see it take too much.
	// The store's clock, which gc also goes by, tells only whole seconds.
	expiredBefore := time.Now().Add(-archiveRetention - 2*time.Second)
	swept, err := s.commands.output(ctx, "gc")
	if err != nil {
		return err
	}
	s.logf("gc: %s", strings.TrimSpace(string(swept)))
	if err := s.monitor.check(ctx); err != nil {
		return err
	}
	in, err := s.takeInventory(ctx)
	if err != nil {
		return err
	}
	verified, err := s.commands.output(ctx, "verify", "--deep", "--identity-file", s.commands.identityFile)
	s.logf("verify: %s", strings.TrimSpace(string(verified)))
	return errors.Join(err, s.checkTopics(ctx, in.partitions),
		checkExpired(in.entries, s.topics.expiring, expiredBefore), checkOrphans(in), s.checkEncodingsMixed(in), s.checkMerged(in))
}

func (s *scenario) checkTopics(ctx context.Context, archive extents) (err error) {
	for _, topic := range s.topics.names() {
		ledger := s.load.of(topic)
		if len(ledger) == 0 {
			return fmt.Errorf("nothing was sent to %s", topic)
		}
		if topic == s.topics.expiring { // The monitor has checked that those before the start were old enough.
			ledger = slices.DeleteFunc(ledger, func(line sent) bool { return line.Offset < archive[line.partition].Start })
		}
		err = errors.Join(err, s.checkTopic(ctx, topic, ledger, "--isolation=read-committed"))
		if topic == s.topics.transactional {
			err = errors.Join(err, s.checkTopic(ctx, topic, ignoringOutcomes(ledger), "--isolation=read-uncommitted"))
		}
		if lost := onlyTruncated(ledger); len(lost) > 0 {
			err = errors.Join(err, s.checkTopic(ctx, topic, lost, "--diverged"))
		}
	}
	return err
}

func (s *scenario) checkTopic(ctx context.Context, topic string, ledger []sent, flag string) error {
	read, err := s.commands.consume(ctx, topic, flag)
	if err != nil {
		return err
	}
	s.logf("%s %s: %d records in the ledger, %d read", topic, flag, len(ledger), len(read))
	erased := fatesOf(s.load.of(topic), s.rewrites.erasuresSoFar(), s.monitor.expectedTruncations())
	if err := checkRecords(ledger, read, s.topics.isCompacted(topic), erased); err != nil {
		return fmt.Errorf("%s %s:\n%w", topic, flag, err)
	}
	return nil
}

func (s *scenario) takeInventory(ctx context.Context) (in inventory, err error) {
	in.partitions, err = s.commands.extents(ctx)
	if err != nil {
		return in, err
	}
	in.entries, err = jsonLines[entry](ctx, s.commands, "ls", "--entries", "--json")
	if err != nil {
		return in, err
	}
	type result struct{ Kept []struct{ Key string } }
	results, err := jsonLines[result](ctx, s.commands, "verify", "--json", "--topic", s.topics.compacted,
		"--topic", s.topics.compactedTransactional)
	if err != nil {
		return in, err
	}
	for _, v := range results {
		for _, kept := range v.Kept {
			in.kept = append(in.kept, kept.Key)
		}
	}
	for object, err := range s.bucket.List(ctx, "") {
		if err != nil {
			return in, fmt.Errorf("list the bucket: %w", err)
		}
		in.keys = append(in.keys, object.Key)
		if path.Base(object.Key) == manifestName {
			if err := s.addNamedBy(ctx, &in, object.Key); err != nil {
				return in, err
			}
		}
	}
	for upload, err := range s.bucket.Unfinished(ctx, "") {
		if err != nil {
			return in, fmt.Errorf("list the unfinished uploads: %w", err)
		}
		in.unfinished = append(in.unfinished, upload.Key)
	}
	return in, nil
}

// addNamedBy reads a manifest or a page as a second reader would, since no command shows pages, or a head's own stem.
func (s *scenario) addNamedBy(ctx context.Context, in *inventory, key string) error {
	manifest, err := readManifest(ctx, s.bucket, key)
	for _, e := range manifest.Entries {
		in.merged += min(e.Merges, 1)
		if e.Stored.Stem != "" {
			in.heads = append(in.heads, path.Join(path.Dir(key), e.Stem))
		}
	}
	for _, cut := range manifest.Diverged {
		manifest.Pages = append(manifest.Pages, cut.Pages...)
	}
	for _, page := range manifest.Pages {
		pageKey := path.Join(path.Dir(key), page.Name)
		in.pages = append(in.pages, pageKey)
		err = errors.Join(err, s.addNamedBy(ctx, in, pageKey))
	}
	return err
}
