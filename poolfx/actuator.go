package poolfx

import (
	"fmt"
	"reflect"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/internal/metrics"
)

// Actuator sets the actuator's address, token and exposed endpoints. Without
// it, [Module] serves only health, on the app's *http.ServeMux if there is one.
func Actuator(cfg actuator.Config) fx.Option {
	return fx.Options(requireModule("poolfx.Actuator"), fx.Supply(declaredActuator(cfg)))
}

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
	return fx.Options(requireModule(option), fx.Provide(fx.Annotated{Group: group, Target: constructor}))
}

// actuatorWiring is the part of Module that serves the actuator.
var actuatorWiring = fx.Options(
	fx.Provide(newActuatorSettings, newRegisterer),
)

type registererParams struct {
	fx.In
	Registerer prometheus.Registerer `optional:"true"`
	Registry   *prometheus.Registry  `optional:"true"`
}

func newRegisterer(in registererParams) metrics.Registerer {
	return metrics.Resolve(in.Registerer, in.Registry)
}
