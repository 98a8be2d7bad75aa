// Package otelfx traces an app's tasks, commands, jobs and feeds with OpenTelemetry. Add
// [Module] to fx.New. It uses only OpenTelemetry's API, so the app chooses the SDK and its
// version, and an app that does not import this package links neither.
//
// These get a span:
//
//	Work                     Span's name      Its parent            poolfx.outcome
//	each attempt of a task   the pool's       the submitter's span  success, failure or panic
//	a command's call         the command's    the caller's span     as in command_calls_total
//	a job's run              the job's        none, or RunNow's     success or failure
//	a feed's message         stream/consumer  the one in its header as in natsfx_messages_total
//
// A span encloses the pool's hooks, and an error sets its status to Error. Work on a pool
// has the attributes poolfx.pool and, once it starts, poolfx.worker, poolfx.queue_wait in
// seconds, and poolfx.attempt. A message's attempt is its delivery, and it has OpenTelemetry's
// messaging attributes. Its outcome is from before any follow-up work has ended.
//
// An error also sets error.type. That is "panic", or the outcome of a call that a command refused
// or cut short, or the result of the error's method ErrorType() string, or else its Go type, beneath
// any wrapping by fmt, errors and poolfx. A panic adds an exception event, with its stack.
//
// A command's span also covers calls that are refused or short-circuited, and the fallback.
// Its outcome and status are the call's, even if the fallback succeeds. A job's time that
// another process has won has the outcome "lost", and one whose lock failed or whose job had
// stopped has "skipped". Each flush of a batch is a task's attempt with no parent. It has links to
// the spans of up to 128 of those who added to the batch, and prefers those that are sampled.
//
// A loop would gather a process's whole life in one trace. So executor.UntilDrain ends an
// ordinary task's span and takes it out of the task's context, and a task that an OnStart
// submits gets none if that hook has an OnStop too. Nor does a task that is dropped or refused.
package otelfx

import (
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/internal/tracing"
	"github.com/threadpool/threadpool/poolfx/internal/installed"
)

// Module traces all the pools and commands of the app's registry, those made at run time
// too. It uses the app's trace.TracerProvider and propagation.TextMapPropagator, and
// OpenTelemetry's global one in place of either that the app does not provide. Provide them
// as those interfaces: fx does not take an *sdktrace.TracerProvider for the first.
//
// They are built before the pools, so they cannot inject one. A stop hook that the
// provider's constructor appends therefore runs after the pools have drained.
var Module = fx.Options(fx.Module("otelfx", installed.Require("otelfx.Module")), fx.Provide(newTracer))

type appParams struct {
	fx.In
	Provider   trace.TracerProvider          `optional:"true"`
	Propagator propagation.TextMapPropagator `optional:"true"`
}

// provided has a group so that several modules may each give Module. It has a note in its
// tag because fx prints that if the provider is on a cycle.
type provided = struct {
	fx.Out
	Tracer tracing.Tracer `group:"poolfx.tracer" note:"otelfx.Module builds the TracerProvider before the pools: it cannot inject a pool"`
}

func newTracer(app appParams) provided {
	t := &tracer{propagator: app.Propagator, options: []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindInternal)}}
	if app.Provider != nil {
		t.tracer = app.Provider.Tracer(scope)
	}
	return provided{Tracer: t}
}
