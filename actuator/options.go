package actuator

import (
	"cmp"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/slogcore"
)

// An Option gives a [Handler] more to show.
type Option func(*options)

type options struct {
	log        *zap.Logger
	level      zap.AtomicLevel
	slogLevel  *slog.LevelVar
	registerer prometheus.Registerer
	gatherer   prometheus.Gatherer
	indicators []HealthIndicator
	endpoints  []Endpoint
}

// WithLogger sets where writes, the diagnosis and failing health indicators are
// logged. Without it they are not.
func WithLogger(log *zap.Logger) Option { return func(o *options) { o.log = log } }

// WithLevel adds the loggers endpoint, which reads and sets level.
func WithLevel(level zap.AtomicLevel) Option { return func(o *options) { o.level = level } }

// WithSlog is [WithLogger] and [WithLevel] for an app that logs with log/slog. An argument
// that is nil changes nothing. If both levels are given, the endpoint serves this one.
func WithSlog(log *slog.Logger, level *slog.LevelVar) Option {
	return func(o *options) {
		if log != nil {
			o.log = slogcore.Logger(log)
		}
		o.slogLevel = cmp.Or(level, o.slogLevel)
	}
}

// WithPrometheus registers the actuator's metrics on registerer,
// and serves what gatherer yields. A *prometheus.Registry is both. The default
// is a new registry that also has the Go and process collectors.
func WithPrometheus(registerer prometheus.Registerer, gatherer prometheus.Gatherer) Option {
	return func(o *options) { o.registerer, o.gatherer = registerer, gatherer }
}

// WithHealthIndicators adds health indicators to those already given.
func WithHealthIndicators(indicators ...HealthIndicator) Option {
	return func(o *options) { o.indicators = append(o.indicators, indicators...) }
}

// WithEndpoints adds endpoints to those already given.
func WithEndpoints(endpoints ...Endpoint) Option {
	return func(o *options) { o.endpoints = append(o.endpoints, endpoints...) }
}
