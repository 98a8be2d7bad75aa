package poolfx

import (
	"context"
	"fmt"
	"net/http"
	"reflect"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/internal/config"
	"github.com/threadpool/threadpool/poolfx/internal/installed"
	"github.com/threadpool/threadpool/poolfx/internal/telemetry"
)

// Actuator sets the actuator's address, token and exposed endpoints. Without
// it, [Module] serves only health, on the app's *http.ServeMux if there is one.
//
// Module also provides the *actuator.Handler, for other routers. To mount it,
// Module asks for the mux, the health indicators and the endpoints, so fx builds
// them and what they inject before it runs the app's own Invokes. If the mux's
// constructor owns the server, that then stops later, and a warning at start says so.
func Actuator(cfg actuator.Config) fx.Option {
	return fx.Options(installed.Require("poolfx.Actuator"), fx.Supply(declaredActuator(cfg)))
}

// declaredActuator is what [Actuator] was given, or the zero value.
type declaredActuator actuator.Config

// HealthIndicator adds a component to /actuator/health. The constructor is a
// function that takes injected dependencies, such as a database, and returns an
// [actuator.HealthIndicator] and optionally an error.
func HealthIndicator(constructor any) fx.Option {
	return contribute[actuator.HealthIndicator]("poolfx.HealthIndicator", "poolfx.health", constructor)
}

// Endpoint adds an endpoint under /actuator. The constructor is a function that
// takes injected dependencies and returns an [actuator.Endpoint] and optionally
// an error.
func Endpoint(constructor any) fx.Option {
	return contribute[actuator.Endpoint]("poolfx.Endpoint", "poolfx.endpoints", constructor)
}

// contribute adds a constructor of T to a value group.
func contribute[T any](option, group string, constructor any) fx.Option {
	t, want := reflect.TypeOf(constructor), reflect.TypeFor[T]()
	if t == nil || t.Kind() != reflect.Func || t.NumOut() == 0 || t.Out(0) != want {
		return fx.Error(fmt.Errorf("%s got %T: pass a function that returns %v", option, constructor, want))
	}
	return fx.Options(installed.Require(option), fx.Provide(fx.Annotated{Group: group, Target: constructor}))
}

// actuatorWiring is the part of Module that serves the actuator.
var actuatorWiring = fx.Options(
	fx.Provide(newRegisterer, newActuator, func() *earlyStart { return new(earlyStart) }),
	fx.Module("actuator", fx.Invoke(startEarly)), // a child's Invokes run before its parent's
	fx.Invoke(serveActuator),
)

type registererParams struct {
	fx.In
	Registerer prometheus.Registerer `optional:"true"`
	Registry   *prometheus.Registry  `optional:"true"`
	Gatherer   prometheus.Gatherer   `optional:"true"`
}

func newRegisterer(in registererParams) *telemetry.Registerer {
	return telemetry.NewRegisterer(in.Registerer, in.Registry, in.Gatherer)
}

type actuatorParams struct {
	fx.In
	Pools      *executor.Registry
	Config     *config.Configuration
	Log        logger
	Loggers    telemetry.Loggers
	Metrics    *telemetry.Registerer
	Level      zap.AtomicLevel            `optional:"true"`
	Indicators []actuator.HealthIndicator `group:"poolfx.health"`
	Endpoints  []actuator.Endpoint        `group:"poolfx.endpoints"`
}

func newActuator(in actuatorParams) (*actuator.Handler, error) {
	settings := config.SectionOf[actuator.Config](in.Config)
	h, err := actuator.New(in.Pools, settings.AtStart(""),
		actuator.WithLogger(in.Log.Logger),
		actuator.WithLevel(in.Level),
		actuator.WithSlog(nil, in.Loggers.SlogLevel()),
		actuator.WithPrometheus(in.Metrics, in.Metrics.Gatherer),
		actuator.WithHealthIndicators(in.Indicators...),
		actuator.WithEndpoints(in.Endpoints...),
	)
	if err != nil {
		// Loading cannot check the names in Expose: the app's own endpoints may
		// inject pools, and so are built later.
		return nil, settings.Locate("", err)
	}
	return h, nil
}

// An earlyStart lets the handler's start hook be appended before the handler is
// built. The hooks of what it injects would otherwise run first, and liveness
// would go unanswered for as long as a database takes to migrate.
type earlyStart struct {
	handler *actuator.Handler // set during fx.New
}

func startEarly(lc fx.Lifecycle, early *earlyStart) { lc.Append(fx.StartHook(early.start)) }

func (e *earlyStart) start(ctx context.Context) error { return e.handler.Start(ctx) }

type serveParams struct {
	fx.In
	Early     *earlyStart
	Lifecycle fx.Lifecycle
	Drain     *drain
	Config    *config.Configuration
	Handler   *actuator.Handler
	Metrics   *telemetry.Registerer
	Mux       *http.ServeMux `optional:"true"`
}

// serveActuator mounts at start, when the app has added its routes: a conflict
// is then our error, and not a panic in the app's code.
func serveActuator(in serveParams) {
	in.Early.handler = in.Handler
	addr := config.SectionOf[actuator.Config](in.Config).AtStart("").Addr
	if in.Mux != nil && addr == "" {
		in.Lifecycle.Append(fx.StartHook(func() error { return in.Handler.Mount(in.Mux) }))
	}
	in.Drain.afterwards(func(ctx context.Context) error {
		defer in.Metrics.UnregisterAll() // the feeds' too
		return in.Handler.Stop(ctx)
	})
}
