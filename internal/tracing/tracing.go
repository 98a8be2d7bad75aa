// Package tracing is what pools, commands, jobs and feeds know of a tracer. It lets them
// make spans without linking OpenTelemetry, which only poolfx/otelfx does.
package tracing

import (
	"context"
	"time"
)

// A Tracer starts spans. Neither its methods nor a Span's block or panic.
type Tracer interface {
	// Start returns base with a new span, which is a child of the span in parent.
	Start(base, parent context.Context, subject Subject) *Context

	// OnPool returns a tracer whose spans say that they ran on the named pool.
	OnPool(name string) Tracer

	// Clear returns base with no span at all.
	Clear(base context.Context) *Context

	// LinkTo returns a link to the span in ctx.
	LinkTo(ctx context.Context) Link
}

// A Subject is what a span stands for.
type Subject struct {
	Name string

	// A message's span is a child of the one in its headers, and of no other.
	Message *Message

	Links Links // to the spans of those who added to a batch
}

// A Message is one delivery from a broker.
type Message struct {
	Header   map[string][]string
	Delivery int // counted from 1

	// The span's messaging attributes come from these, and are left out if Subject is empty.
	Subject, Stream, Consumer string
	Sequence                  uint64 // in the stream
	BodySize                  int    // in bytes
}

// A Context has the span that a Tracer has put in it, or is one that it has cleared.
type Context struct {
	context.Context
	Span Span // nil if it was cleared

	// Base is the context without the span. A task that this one submits builds on that,
	// so that resubmitting grows no chain of contexts.
	Base context.Context
}

// A Span is safe for concurrent use, and ignores all calls after End.
type Span interface {
	// Running records where and when the pool has started the work.
	Running(worker string, queueWait time.Duration, attempt int)

	// End takes the outcome as the metrics label it, and the error if the work failed.
	End(outcome string, err error)
}

// Outcomes that several sorts of work share.
const (
	Success = "success"
	Failure = "failure"
)

// Named is a seam.Work whose span is not that of an ordinary task.
type Named interface {
	// Subject describes the span that the pool is to start.
	Subject() Subject

	// Outcome labels the result of Run, on Run's goroutine.
	Outcome(err error) string
}

// Started is a seam.Work that was offered with a *Context, whose span its submitter has
// started and will end.
type Started interface{ SpanIsStarted() }
