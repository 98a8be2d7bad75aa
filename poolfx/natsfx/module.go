package natsfx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/internal/installed"
	"github.com/threadpool/threadpool/poolfx/internal/telemetry"
)

// Feed runs H, which the app provides, on a pool for each message of a durable
// consumer. The app also provides the connection, and closes it: a *nats.Conn
// or, to choose a domain or an API prefix, a jetstream.JetStream, which wins if
// there are both. A start hook of the connection, or of an earlier fx.Invoke, may
// create the stream.
//
// A bad Config fails fx.New. An unreachable server, a missing stream or a
// consumer that cannot feed a pool fails Start. After that the feed outlasts
// any outage that its connection does, so connect with nats.MaxReconnects(-1).
func Feed[H Handler](cfg Config) fx.Option {
	cfg, err := cfg.resolved()
	if err != nil {
		return fx.Error(cfg.wrap(err))
	}
	return fx.Options(
		fx.Module("natsfx", installed.Require("natsfx.Feed")),
		// The feed is made apart from its handler and connection, so that
		// health and the other feeds can know it without building those early.
		fx.Provide(fx.Annotate(
			func(pool *executor.Pool) *feed { return newFeed(cfg, pool) },
			fx.ParamTags(fmt.Sprintf(`name:%q optional:"true"`, cfg.Pool)),
			fx.ResultTags(`group:"natsfx.feeds"`),
		)),
		// An fx.Module would move this ahead of the app's earlier Invokes, one
		// of which may create the stream.
		fx.Invoke(func(handler H, app appParams) error {
			f, err := app.Feeds.find(cfg)
			if err != nil {
				return err
			}
			if err := f.wire(handler, app); err != nil {
				return cfg.wrap(err)
			}
			return nil
		}),
		poolfx.HealthIndicator(func(all feeds) (actuator.HealthIndicator, error) {
			f, err := all.find(cfg)
			return actuator.HealthIndicator{Name: "nats." + cfg.Stream + "." + cfg.Consumer, Check: f.health}, err
		}),
	)
}

// feeds are all those of one app.
type feeds struct {
	fx.In
	All []*feed `group:"natsfx.feeds"`
}

func (all feeds) find(cfg Config) (*feed, error) {
	same := slices.DeleteFunc(slices.Clone(all.All), func(f *feed) bool { return f.cfg.name() != cfg.name() })
	if len(same) > 1 {
		return nil, cfg.wrap(errors.New("it is declared twice: one feed can fill a pool of any size"))
	}
	return same[0], nil
}

type appParams struct {
	fx.In
	Feeds     feeds
	Lifecycle fx.Lifecycle
	Registry  *executor.Registry
	Metrics   *telemetry.Registerer
	Conn      *nats.Conn          `optional:"true"`
	JetStream jetstream.JetStream `optional:"true"`
	Log       telemetry.Loggers
}

// wire completes the feed. Its hook comes after those of the handler, the
// connection and the pools, whatever the order of options, and so stops first.
func (f *feed) wire(handler Handler, app appParams) (err error) {
	if f.pool == nil {
		return fmt.Errorf("there is no pool %q: declare it with poolfx.Pool (this app has %q)", f.cfg.Pool, poolNames(app.Registry))
	}
	if f.js, err = jetStreamOf(app.JetStream, app.Conn); err != nil {
		return err
	}

	f.handler, f.peers, f.registry = handler, app.Feeds.All, app.Registry.Seam()
	f.log = app.Log.Named("natsfx").With(zap.String("feed", f.cfg.name()), zap.String("pool", f.cfg.Pool))
	if err := app.Metrics.Register(newCollector(f)); err != nil {
		return fmt.Errorf("registering its metrics: %w", err)
	}
	if _, err := catalog.Add[seam.Feed](f.registry.Catalog(), catalog.Feeds, f.Name(), f); err != nil {
		return err
	}
	app.Lifecycle.Append(fx.Hook{OnStart: f.start, OnStop: f.stop})
	return nil
}

// jetStreamOf chooses between what the app provides. Either may be nil.
func jetStreamOf(js jetstream.JetStream, conn *nats.Conn) (jetstream.JetStream, error) {
	switch {
	case js != nil:
		return js, nil
	case conn != nil:
		return jetstream.New(conn)
	}
	return nil, errors.New("there is no connection: provide a *nats.Conn or a jetstream.JetStream, and all that its constructor injects")
}

func poolNames(registry *executor.Registry) (names []string) {
	for _, p := range registry.Pools() {
		names = append(names, p.Name())
	}
	return names
}
