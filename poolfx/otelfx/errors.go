package otelfx

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/threadpool/threadpool/executor"
)

// recordError sets the span's status and error.type, and adds an exception event for a panic.
func recordError(s trace.Span, outcome string, err error) {
	s.SetStatus(codes.Error, text(err))
	errorType := "_OTHER" // the convention's value for an unknown type
	defer func() {
		_ = recover() // err's methods are user code
		s.SetAttributes(attribute.String("error.type", text(errorType)))
	}()
	if p, panicked := errors.AsType[*executor.PanicError](err); panicked {
		errorType = "panic"
		s.AddEvent("exception", trace.WithAttributes(
			attribute.String("exception.type", typeName(p.Value)),
			attribute.String("exception.message", text(p.Value)),
			attribute.String("exception.stacktrace", text(string(p.Stack)))))
		return
	}
	errorType = classify(outcome, err)
}

// A typedError chooses its own error.type, as it does for OpenTelemetry's semconv.ErrorType.
type typedError interface {
	error
	ErrorType() string
}

// classify returns the error.type of an error that is no panic.
func classify(outcome string, err error) string {
	switch outcome {
	case "timeout", "rejected", "short_circuited", "canceled", "stopped": // a command's: their errors all have one type
		return outcome
	}
	if typed, ok := errors.AsType[typedError](err); ok && typed.ErrorType() != "" {
		return typed.ErrorType()
	}
	for inner := unwrapped(err); inner != nil; inner = unwrapped(err) {
		err = inner
	}
	return typeName(err)
}

// unwrapped returns the error inside a wrapper whose type says nothing of the failure: one from
// fmt, errors or this module. Of several it takes the last, which by custom is the cause. For any
// other error it returns nil.
func unwrapped(err error) (inner error) {
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if from := t.PkgPath(); from != "fmt" && from != "errors" && !strings.HasPrefix(from, module) {
		return nil
	}
	switch wrapper := err.(type) { //nolint:errorlint // it takes off one wrapper
	case interface{ Unwrap() []error }:
		if all := wrapper.Unwrap(); len(all) > 0 {
			inner = all[len(all)-1]
		}
	case interface{ Unwrap() error }:
		inner = wrapper.Unwrap()
	case interface{ As(any) bool }: // a mark that has been spent
		wrapper.As(&inner)
	}
	return inner
}

// typeName spells v's type as OpenTelemetry's SDK does.
func typeName(v any) string {
	if t := reflect.TypeOf(v); t != nil && t.PkgPath() != "" {
		return t.PkgPath() + "." + t.Name()
	}
	return fmt.Sprintf("%T", v)
}

// text formats v with fmt, which survives a method that panics. Protobuf refuses invalid UTF-8,
// and an exporter would lose its whole batch of spans.
func text(v any) string { return strings.ToValidUTF8(fmt.Sprint(v), "?") }
