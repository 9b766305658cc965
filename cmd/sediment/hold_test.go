package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

func expiringArchive(t *testing.T) string {
	dir := agedArchive(t)
	setPolicy(t, dir, "clicks", keepingDays(25))
	setPolicy(t, dir, "orders", keepingDays(25))
	return dir
}

func TestHoldOnATopic(t *testing.T) {
	dir := expiringArchive(t)
	require.Contains(t, sediment(t, "hold", "--store", dir, "--topic", "orders").ok(t), "Put a hold on topic orders")
	require.Contains(t, sediment(t, "gc", "--store", dir, "--confirm").ok(t), "on hold for topic orders")
	trimOrders(t, dir, "--all --yes").failed(t, exitFailed, "hold --release --cluster=prod --topic=orders")
	requireStarts(t, dir, 10, 0, 0)

	require.Contains(t, sediment(t, "hold", "--store", dir, "--release").ok(t), "still has a hold of its own")
	sediment(t, "gc", "--store", dir).ok(t)
	requireStarts(t, dir, 10, 0, 0)

	sediment(t, "hold", "--store", dir, "--topic", "orders", "--release").ok(t)
	sediment(t, "gc", "--store", dir).ok(t)
	requireStarts(t, dir, 10, 10, 10)
}

func TestHoldOnTheArchive(t *testing.T) {
	dir := expiringArchive(t)
	orphan := plant(t, dir, orphanName)
	require.Contains(t, sediment(t, "hold", "--store", dir).ok(t), "Put a hold on archive prod")
	before := contents(t, dir)

	require.Contains(t, sediment(t, "hold", "--store", dir, "--topic", "orders", "--release").ok(t), "The whole archive still has a hold")
	require.Contains(t, sediment(t, "gc", "--store", dir).ok(t), "on hold for the whole archive")
	trimOrders(t, dir, "--all --yes").failed(t, exitFailed, "hold --release")
	require.Equal(t, before, contents(t, dir))

	sediment(t, "hold", "--store", dir, "--release").ok(t)
	sediment(t, "gc", "--store", dir).ok(t)
	require.NoFileExists(t, orphan)
	requireStarts(t, dir, 10, 10, 10)
}

// Otherwise a release would delete at once what a confirmation had seemed to leave alone.
func TestHoldAlsoStopsAConfirmation(t *testing.T) {
	for name, scope := range map[string][]string{"topic": {"--topic", "clicks"}, "archive": nil} {
		t.Run(name, func(t *testing.T) {
			dir := agedArchive(t)
			setPolicy(t, dir, "clicks", keepingDays(90))
			editTopic(t, dir, "clicks", func(topic *manifest.Topic) { topic.SetPolicy(keepingDays(15), time.Now()) })
			hold := append([]string{"hold", "--store", dir}, scope...)
			sediment(t, hold...).ok(t)
			sediment(t, "gc", "--store", dir, "--confirm").ok(t)
			sediment(t, append(hold, "--release")...).ok(t)
			sediment(t, "gc", "--store", dir).ok(t)
			requireStarts(t, dir, 0, 0, 0)

			sediment(t, "gc", "--store", dir, "--confirm").ok(t)
			requireStarts(t, dir, 20, 0, 0)
		})
	}
}

func TestHoldDryRun(t *testing.T) {
	dir := agedArchive(t)
	for _, scope := range [][]string{{"--topic", "orders"}, nil} {
		hold := append([]string{"hold", "--store", dir}, scope...)
		before := contents(t, dir)
		require.Contains(t, sediment(t, append(hold, "--dry-run")...).ok(t), "Would stop all deletion")
		require.Equal(t, before, contents(t, dir))

		sediment(t, hold...).ok(t)
		before = contents(t, dir)
		require.Contains(t, sediment(t, append(hold, "--dry-run", "--release")...).ok(t), "Would allow deletion")
		require.Equal(t, before, contents(t, dir))
	}
}
