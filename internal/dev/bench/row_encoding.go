//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
)

// orders returns a shape whose batches of JSON are about the default batch.size of Kafka's producer.
func orders(partitions, each, sizeMiB int) shape {
	s := segments(partitions, each, sizeMiB)
	s.content, s.batchRecords = orderEvents, 28
	return s
}

// ageKey is a recipient, and the file with its identity.
type ageKey struct{ recipient, file string }

func (r *harness) newKey() (ageKey, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return ageKey{}, err
	}
	key := ageKey{identity.Recipient().String(), filepath.Join(r.dir, r.newName("key"))}
	return key, os.WriteFile(key.file, []byte(identity.String()), 0o600)
}

func (k ageKey) compressAndEncrypt() []string {
	return []string{"--compression", "zstd", "--encrypt-to", k.recipient}
}

// encoded is a backfill with flags that change what is stored. It is checked by reading all of it back.
func (r *harness) encoded(key ageKey, backfill copier) copier {
	return func(ctx context.Context, d *logDir, to destination) (cost, error) {
		to.encoded = true
		c, err := backfill(ctx, d, to)
		if err != nil {
			return c, err
		}
		to.endpoint = to.server.endpoint
		_, err = r.run(ctx, r.dir, nil, r.binary, "verify", "--deep", "--identity-file", key.file, "--store", to.url())
		return c, err
	}
}

// piped sends each segment through a filter into s5cmd, one after another.
func (r *harness) piped(filter string) copier {
	script := `set -euo pipefail; s5cmd=$1 endpoint=$2 to=$3; shift 3
for file; do <"$file" ` + filter + ` | "$s5cmd" --endpoint-url "$endpoint" pipe "$to/$file"; done`
	return func(ctx context.Context, d *logDir, to destination) (cost, error) {
		args := []string{"bash", "-c", script, "pipe", r.tool("s5cmd"), to.endpoint, "s3://" + to.path()}
		for _, file := range d.files {
			if strings.HasSuffix(file, ".log") {
				args = append(args, file)
			}
		}
		to.encoded = true
		return r.upload(ctx, d, to, d.shape.partitions*d.shape.segments, args...)
	}
}

func (c cost) storedPercent() float64 { return 100 * float64(c.stored) / float64(c.bytes) }

func (r *harness) compressRow(ctx context.Context) ([]report, error) {
	key, err := r.newKey()
	if err != nil {
		return nil, err
	}
	ours := r.encoded(key, r.sediment(key.compressAndEncrypt()...))
	peers := []copier{r.piped("zstd -3 | age -r " + key.recipient), once(r.piped("zstd -3"))}
	return r.compareUploads(ctx, r.minio, orders(4, 1, 128), ours, peers, func(runs [][]cost) report {
		return report{
			compare("stored size of 4 × 128 MiB of JSON, compressed and encrypted, with indexes", percent,
				runs[0][0].storedPercent(), "zstd -3", runs[2][0].storedPercent()).atMost(1.15),
			cpuBeside("CPU", "zstd, age and s5cmd", runs).atMost(1),
			peakLine("peak resident", runs[0]...),
		}
	})
}

func (r *harness) encryptRow(ctx context.Context) ([]report, error) {
	key, err := r.newKey()
	if err != nil {
		return nil, err
	}
	files := segments(4, 1, 128)
	files.content = randomBytes
	ours := r.encoded(key, r.sediment(key.compressAndEncrypt()...))
	return r.compareUploads(ctx, r.minio, files, ours, []copier{r.piped("zstd -3 | age -r " + key.recipient)},
		func(runs [][]cost) report {
			return report{
				cpuBeside("CPU, 4 × 128 MiB of random bytes with both settings", "zstd, age and s5cmd", runs).atMost(1),
				peakLine("peak resident", runs[0]...),
			}
		})
}

// incompressibleRow checks, as every plain backfill does, that each byte is stored as it was.
func incompressibleRow(what string, files shape, records content) func(*harness, context.Context) ([]report, error) {
	files.content = records
	return func(r *harness, ctx context.Context) ([]report, error) {
		on, off := r.sediment("--compression", "zstd"), r.sediment()
		return r.compareUploads(ctx, r.minio, files, on, []copier{off}, func(runs [][]cost) report {
			return report{cpuBeside("CPU with compression on, "+what, "off", runs).atMost(1.1)}
		})
	}
}

func (r *harness) encodedMemoryRow(ctx context.Context) (lines []line, _ error) {
	key, err := r.newKey()
	if err != nil {
		return nil, err
	}
	backfill := r.sediment(key.compressAndEncrypt()...)
	tiny, random := orders(16, 1, 64), segments(80, 2, 16)
	tiny.batchRecords, random.content = 1, randomBytes
	return r.peaksOf(ctx, []peakCase{
		{"peak resident, 80 × 2 × 16 MiB of JSON with both settings", orders(80, 2, 16), r.encoded(key, backfill)},
		{"16 × 64 MiB in batches of one record", tiny, r.encoded(key, backfill)},
		{"80 × 2 × 16 MiB of random bytes", random, r.encoded(key, backfill)},
		{stalledCase, orders(16, 1, 64), r.encoded(key, r.stalled(backfill))},
	})
}

// decodeRow reads JSON that is compressed and encrypted, beside the same records stored plain.
func decodeRow(partitions, segmentsEach, segmentMiB int) func(*harness, context.Context) ([]report, error) {
	return func(r *harness, ctx context.Context) ([]report, error) {
		key, err := r.newKey()
		if err != nil {
			return nil, err
		}
		archives, err := r.newFarArchives(ctx, orders(partitions, segmentsEach, segmentMiB),
			r.encoded(key, r.sediment(key.compressAndEncrypt()...)), r.sediment())
		if err != nil {
			return nil, err
		}
		var trials []trial[readCost]
		for _, a := range archives {
			trials = append(trials, r.counted(a, func() (cost, error) {
				return r.consume(ctx, a.logDir, a.destination, "--identity-file", key.file)
			}))
		}
		what := fmt.Sprintf("speed of `consume`, %d × %d × %d MiB of JSON, compressed and encrypted, 30 ms a request",
			partitions, segmentsEach, segmentMiB)
		return compareTrials(r, r.repeats, trials, nil, func(runs [][]readCost) report {
			speeds := each(runs, func(runs []readCost) float64 { return median(each(runs, readCost.speed)) })
			return report{
				compare(what, mibPerSecond, speeds[0], "plain", speeds[1]).atLeast(0.7),
				figure("bytes downloaded for each stored", ratio, float64(runs[0][0].downloaded)/float64(archives[0].stored)),
				readerPeakLine(consumeCache, runs[0]),
			}
		})
	}
}
