package main

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/uploader"
)

const longestStartPause = 30 * time.Second

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Archive the partitions that this machine's broker leads",
		Long: `Run the agent. It uploads each segment once it is rolled and committed, and the
active one's tail after --max-upload-interval. It only reads the log directories.
It applies retention to the archive, and merges small entries while it is idle.
With --local-retention or its size limit, it also has the brokers delete old
segments, once those are archived. It reloads its rules for topics and its
--upload-rate when the --config file changes or on SIGHUP.`,
		Example: `  sediment run --log-dir /var/lib/kafka --brokers localhost:9092 --store s3://archive/kafka --retention 90d
  sediment run --config /etc/sediment/sediment.yaml`,
		Args: cobra.NoArgs,
	}
	binding := bindAgent(cmd).Require(config.KeyRetention)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := keepStarting(cmd.Context(), cmd, binding)
		if cmd.Context().Err() != nil {
			return nil // it was told to stop
		}
		return err
	}
	return cmd
}

// bindAgent declares the agent's settings.
func bindAgent(cmd *cobra.Command) *config.Binding {
	return bindUploader(cmd,
		config.KeyStateDir, config.KeyRetention, config.KeyRetentionBytes, config.KeyOnTopicDelete, config.KeyDeleteGrace,
		config.KeyLocalRetention, config.KeyLocalRetentionBytes, config.KeyMerge,
		config.KeyMaxUploadInterval, config.KeyRescanInterval, config.KeyRetentionInterval, config.KeySweepInterval,
		config.KeyGroupsInterval, config.KeyRetryStart, config.KeyHTTP,
	).Require(config.KeyBrokers)
}

// keepStarting runs the agent. With retry_start it starts it again, on freshly
// loaded settings, until that works.
func keepStarting(ctx context.Context, cmd *cobra.Command, binding *config.Binding) error {
	settings, reloads, loadErr := loadLive(binding)
	if loadErr != nil {
		// Only the flag can speak for settings that do not load.
		settings = &config.Settings{LogLevel: "info", LogFormat: config.LogAuto}
		settings.RetryStart = cmd.Flag(config.KeyRetryStart.Flag()).Value.String() == "true"
	}
	pages, log := &agentPages{reloads: reloads}, newLogger(cmd.ErrOrStderr(), settings)
	defer pages.stop()
	attempts := 0
	attempt := func() (_ struct{}, err error) {
		attempts++
		if attempts > 1 {
			loadErr = reloads.start()
		}
		err = loadErr
		if err == nil {
			log = newLogger(cmd.ErrOrStderr(), reloads.started)
			err = runAgent(ctx, reloads, pages, log)
		}
		if !settings.RetryStart {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: longestStartPause}
	_, err := backoff.Retry(ctx, attempt, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, pause time.Duration) {
			pages.startErr.Store(&err)
			log.Error().Err(err).Stringer("pause", pause).Msg("the agent cannot start; trying again")
		}))
	return err
}

var errSettingsChanged = errors.New("the settings have changed")

func runAgent(ctx context.Context, reloads *reloader, pages *agentPages, log zerolog.Logger) error {
	settings := reloads.started
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// An agent that waits for its store may be waiting for the wrong one, and a restart would lose its held segments.
	var latest, opened atomic.Pointer[config.Settings]
	latest.Store(settings)
	opened.Store(settings)
	openStore := func(ctx context.Context) (store.Store, error) {
		opened.Store(latest.Load())
		return openForWriting(log.WithContext(ctx), opened.Load())
	}
	agent := uploader.NewAgent(uploader.AgentOptions{
		Options: uploaderOptions(settings, nil, log), OpenStore: openStore,
		RetryOpen: settings.RetryStart, StateDir: settings.StateDir, Metrics: registry, Rules: rulesOf(settings),
		RescanInterval: settings.RescanInterval, RetentionInterval: settings.RetentionInterval,
		SweepInterval: settings.SweepInterval, GroupsInterval: settings.GroupsInterval,
		RulesDigest: settings.RulesDigest(), Version: version(), AmendHealth: reloads.amend,
		BackfillCommand: func(topics []string) string { return fetchAdvice(opened.Load(), "", topics, nil) },
	})
	if err := pages.show(agentAttempt{agent, registry, &opened}, settings.HTTP, log); err != nil {
		return err
	}
	ctx, restart := context.WithCancelCause(ctx)
	defer restart(nil)
	defer reloads.follow(log, func(s *config.Settings) error {
		if err := agent.RequireFormat(ctx, s.Format()); errors.Is(err, manifest.ErrNeedsUpgrade) {
			return err // on any other failure the rules apply, and each upload checks again
		}
		agent.SetRules(rulesOf(s))
		agent.SetRulesDigest(s.RulesDigest())
		agent.SetUploadRate(s.UploadRate)
		latest.Store(s)
		otherArchive := s.Cluster != settings.Cluster || s.EntropyBits != settings.EntropyBits ||
			s.Format() != settings.Format()
		if otherArchive && settings.RetryStart && agent.Status().Cluster == "" {
			restart(errSettingsChanged)
		}
		return nil
	})()
	return cmp.Or(agent.Run(ctx), context.Cause(ctx))
}

// agentAttempt is one start of the agent.
type agentAttempt struct {
	agent   *uploader.Agent
	metrics prometheus.Gatherer
	// opened has the settings with which it has opened its store.
	opened *atomic.Pointer[config.Settings]
}

// agentPages serves the health, metrics and status of the latest attempt, also between attempts.
type agentPages struct {
	reloads  *reloader
	latest   atomic.Pointer[agentAttempt]
	startErr atomic.Pointer[error] // nil during an attempt

	address     string
	stopServing func()
}

func (p *agentPages) show(attempt agentAttempt, address string, log zerolog.Logger) (err error) {
	p.latest.Store(&attempt)
	p.startErr.Store(nil)
	if address != p.address {
		p.stop()
	}
	if p.stopServing != nil || address == "" {
		return nil
	}
	metrics := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return p.latest.Load().metrics.Gather() })
	shown := status.Handler(p.status)
	p.address = address
	p.stopServing, err = serveHTTP(p.address, p.health, metrics, log, page{"GET /status", shown}, page{"GET /status.json", shown})
	return err
}

func (p *agentPages) stop() {
	if p.stopServing != nil {
		p.stopServing()
		p.stopServing = nil
	}
}

func (p *agentPages) health() uploader.Health {
	health := p.reloads.amend(p.latest.Load().agent.Health())
	if err := p.startErr.Load(); err != nil {
		health.Problems = append(health.Problems, (*err).Error())
	}
	return health
}

func (p *agentPages) status() status.Report {
	latest := p.latest.Load()
	report := latest.agent.Status()
	report.Version, report.Store, report.Problems = version(), storeurl.Redact(latest.opened.Load().Store), p.health().Problems
	return report
}

func rulesOf(settings *config.Settings) func(string) uploader.Rule {
	return func(topic string) uploader.Rule { return ruleOf(settings.Topic(topic)) }
}

func ruleOf(t config.Topic) uploader.Rule {
	policy := manifest.Policy{
		ExpireCompacted: t.RetentionFromRule,
		Purge:           t.OnTopicDelete == config.Delete,
		Grace:           manifest.Milliseconds(t.DeleteGrace.Milliseconds()),
	}
	switch t.Retention.Kind {
	case config.RetainTopic:
		policy.Retention = manifest.FollowTopic
	case config.RetainDuration:
		policy.Retention, policy.MaxBytes = manifest.ByAge, t.RetentionBytes
		policy.MaxAge = manifest.Milliseconds(max(t.Retention.Age.Milliseconds(), 1))
	case config.RetainForever:
		policy.Retention = manifest.Forever
	}
	return uploader.Rule{
		Upload: t.Upload, MaxUploadInterval: t.MaxUploadInterval, Policy: policy,
		LocalRetention: uploader.LocalRetention(t.Local), Encoding: t.Encoding, MergeOff: t.MergeOff,
	}
}
