package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/uploader"
)

const (
	// The file is polled, because a mounted ConfigMap changes by a swap of
	// symbolic links that no watch on the file would see.
	reloadPoll = 500 * time.Millisecond
	// compareLimit is more than a settings file may have.
	compareLimit = 2 << 20
)

// reloader gives a running command its settings again when they change.
type reloader struct {
	binding *config.Binding
	started *config.Settings
	content []byte           // of the files, as it was started
	latest  *config.Settings // that were taken up
	hangups chan os.Signal

	apply   func(*config.Settings) error
	log     zerolog.Logger
	problem atomic.Pointer[string]
}

// loadLive loads the settings, and from then on keeps SIGHUP from ending the process.
func loadLive(binding *config.Binding) (*config.Settings, *reloader, error) {
	r := &reloader{binding: binding, hangups: make(chan os.Signal, 1)}
	signal.Notify(r.hangups, syscall.SIGHUP)
	err := r.start()
	return r.started, r, err
}

// start loads the settings that later ones are compared with.
func (r *reloader) start() error {
	first, err := load(r.binding)
	if err != nil {
		return err
	}
	// Only loading tells which files they are. Loading again after reading them means
	// that no edit can fall between the two unnoticed.
	r.content = contentOfFiles(first)
	r.started, err = load(r.binding)
	return err
}

// follow passes each new set of settings to apply, until stop is called.
func (r *reloader) follow(log zerolog.Logger, apply func(*config.Settings) error) (stop func()) {
	r.log, r.apply = log, apply
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.run(ctx) })
	return func() { cancel(); running.Wait() }
}

// run reloads on a hang-up, and when a file has changed and then stayed as it
// is for a moment, so that it does not take up a half-written one.
func (r *reloader) run(ctx context.Context) {
	loaded, seen := r.content, r.content
	r.latest = r.started
	for ticks := time.Tick(reloadPoll); ; {
		select {
		case <-ctx.Done():
			return
		case <-r.hangups:
			loaded = contentOfFiles(r.latest)
			r.reload()
		case <-ticks:
			before := seen
			seen = contentOfFiles(r.latest)
			if bytes.Equal(seen, before) && !bytes.Equal(seen, loaded) {
				loaded = seen
				r.reload()
			}
		}
	}
}

// contentOfFiles returns a digest of the settings file and the identity files. Nobody
// can signal a pod when the Secret that it has mounted gains a key.
func contentOfFiles(s *config.Settings) []byte {
	digest := sha256.New()
	for _, path := range append([]string{s.File}, s.IdentityFiles...) {
		digest.Write(contentOf(path))
	}
	return digest.Sum(nil)
}

// contentOf returns nil for a file that cannot be read. Loading it says why.
func contentOf(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, compareLimit))
	return content
}

func (r *reloader) reload() {
	settings, err := load(r.binding)
	if err == nil {
		err = r.apply(settings)
	}
	if err != nil {
		r.problem.Store(new(fmt.Sprintf("the new settings were refused, and the old ones stay: %v", err)))
		r.log.Error().Err(err).Msg("the new settings were refused, and the old ones stay")
		return
	}
	r.latest = settings
	r.problem.Store(nil)
	r.log.Info().Msg("reloaded the rules and rates")
	if keys := needRestart(r.started, settings); len(keys) > 0 {
		r.log.Warn().Strs("settings", keys).Msg("these settings have changed, and take effect only at a restart")
	}
}

func needRestart(old, next *config.Settings) (keys []string) {
	for _, setting := range []struct {
		key  config.Key
		same bool
	}{
		{config.KeyStore, old.Store == next.Store},
		{config.KeyCluster, old.Cluster == next.Cluster},
		{config.KeyEntropyBits, old.EntropyBits == next.EntropyBits},
		{config.KeyLogDir, slices.Equal(old.LogDirs, next.LogDirs)},
		{config.KeyBrokers, slices.Equal(old.Brokers, next.Brokers)},
		{config.KeyClientConfig, old.ClientConfig == next.ClientConfig},
		{config.KeyStateDir, old.StateDir == next.StateDir},
		{config.KeyGroupsInterval, old.GroupsInterval == next.GroupsInterval},
		{config.KeyMaxMemory, old.MaxMemory == next.MaxMemory},
		{config.KeyMaxHeldBytes, old.MaxHeldBytes == next.MaxHeldBytes},
		{config.KeyRescanInterval, old.RescanInterval == next.RescanInterval},
		{config.KeyRetentionInterval, old.RetentionInterval == next.RetentionInterval},
		{config.KeySweepInterval, old.SweepInterval == next.SweepInterval},
		{config.KeyOnGap, old.OnGap == next.OnGap},
		{config.KeyReadCache, old.ReadCache == next.ReadCache},
		{config.KeyMaxRecordBytes, old.MaxRecordBytes == next.MaxRecordBytes},
		{config.KeyListen, old.Listen == next.Listen},
		{config.KeyAdvertise, old.Advertise == next.Advertise},
		{config.KeyTLSCert, old.TLSCert == next.TLSCert},
		{config.KeyTLSKey, old.TLSKey == next.TLSKey},
		{config.KeyTLSClientCA, old.TLSClientCA == next.TLSClientCA},
		{config.KeySASLUsers, old.SASLUsers == next.SASLUsers},
		{config.KeyInsecure, old.Insecure == next.Insecure},
		{config.KeyMode, old.Mode == next.Mode},
		{config.KeyGapWait, old.GapWait == next.GapWait},
		{config.KeyFirstNodeID, old.FirstNodeID == next.FirstNodeID},
		{config.KeyImpersonationCACert, old.ImpersonationCACert == next.ImpersonationCACert},
		{config.KeyImpersonationCAKey, old.ImpersonationCAKey == next.ImpersonationCAKey},
		{config.KeyHTTP, old.HTTP == next.HTTP},
		{config.KeyLogLevel, old.LogLevel == next.LogLevel},
		{config.KeyLogFormat, old.LogFormat == next.LogFormat},
	} {
		if !setting.same {
			keys = append(keys, string(setting.key))
		}
	}
	return keys
}

// amend adds a refused reload to a command's health.
func (r *reloader) amend(health uploader.Health) uploader.Health {
	if problem := r.problem.Load(); problem != nil {
		health.Problems = append([]string{*problem}, health.Problems...)
	}
	return health
}
