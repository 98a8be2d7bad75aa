package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/mark"
	"github.com/threadpool/threadpool/internal/tracing"
)

type declinedError struct{ error }

func (declinedError) ErrorType() string { return "card_declined" }

type brokenChain struct{ error }

func (brokenChain) Unwrap() error { panic("no chain") }

func TestErrorType(t *testing.T) {
	missing := &fs.PathError{Op: "open", Path: "a", Err: fs.ErrNotExist}
	for name, c := range map[string]struct {
		err  error
		want any
	}{
		"is absent after a success":       {nil, nil},
		"is the error's":                  {missing, "*fs.PathError"},
		"has the path of a value's type":  {context.DeadlineExceeded, "context.deadlineExceededError"},
		"sees through wrappers and marks": {fmt.Errorf("load: %w", mark.Spend(executor.Permanent(errors.Join(missing)))), "*fs.PathError"},
		"can be chosen by the error":      {fmt.Errorf("pay: %w", declinedError{errDown}), "card_declined"},
		"survives the error's methods":    {brokenChain{errDown}, "_OTHER"},
	} {
		bubble(t, name, func(t *testing.T) {
			a := start(t)
			a.execute(bg, func(context.Context) error { return c.err })
			span := a.spans("p")[0]
			assert.Equal(t, c.want, attributes(span)["error.type"])
			assert.Empty(t, span.Events)
		})
	}
	bubble(t, "is the outcome of a call that a command cut short", func(t *testing.T) {
		a := start(t)
		require.Error(t, call(bg, a.command(command.Config{}), hang))
		assert.Equal(t, "timeout", attributes(a.spans("pay")[0])["error.type"])
	})
}

func TestAPanicIsAnExceptionEvent(t *testing.T) {
	boom := func(context.Context) error { panic("boom") }
	for name, run := range map[string]func(*app){
		"p":   func(a *app) { a.execute(bg, boom) },
		"pay": func(a *app) { _ = call(bg, a.command(command.Config{}), boom) },
		"sweep": func(a *app) {
			job, err := schedule.New(a.pools, "sweep", schedule.Config{FixedRate: time.Hour, Pool: "p"}, boom)
			require.NoError(a.t, err)
			_ = job.RunNow(bg)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			a := start(t)
			run(a)
			span := a.spans(name)[0]
			assert.Equal(t, "panic", attributes(span)["error.type"])
			require.Len(t, span.Events, 1)
			assert.Equal(t, "exception", span.Events[0].Name)
			assert.Subset(t, span.Events[0].Attributes, []attribute.KeyValue{
				attribute.String("exception.type", "string"), attribute.String("exception.message", "boom"),
			})
			event := attribute.NewSet(span.Events[0].Attributes...)
			stack, _ := event.Value("exception.stacktrace")
			assert.Contains(t, stack.AsString(), "TestAPanicIsAnExceptionEvent")
		})
	}
}

func TestAMessagesSpan(t *testing.T) {
	deliver := func(t *testing.T, m tracing.Message) (context.Context, map[string]any) {
		a := start(t, fx.Provide(func() propagation.TextMapPropagator { return propagation.Baggage{} }))
		ctx := a.pools.Seam().App().Tracer.Start(bg, bg, tracing.Subject{Name: "S/c", Message: &m})
		ctx.Span.End("acked", nil)
		return ctx, attributes(a.spans("S/c")[0])
	}
	bubble(t, "has the messaging attributes", func(t *testing.T) {
		_, got := deliver(t, tracing.Message{Subject: "s.order", Stream: "S", Consumer: "c", Sequence: 7, BodySize: 12})
		assert.Equal(t, map[string]any{
			"messaging.system": "nats", "messaging.operation.type": "process", "messaging.operation.name": "process",
			"messaging.destination.name": "s.order", "messaging.nats.stream": "S", "messaging.consumer.group.name": "c",
			"messaging.message.id": "7", "messaging.message.body.size": int64(12), "poolfx.outcome": "acked",
		}, got)
	})
	bubble(t, "keeps the baggage of every header", func(t *testing.T) {
		ctx, _ := deliver(t, tracing.Message{Header: map[string][]string{"baggage": {"a=1", "", "b=2"}, "Baggage": {"c=3"}}})
		assert.Equal(t, 3, baggage.FromContext(ctx).Len())
	})
}
