// Package ctxchain looks at what a context was derived from.
//
// A task keeps its submitter's context for its values. That goes wrong in two ways. Some web frameworks
// reuse one context for request after request, so the task would read another user's data. And a task that
// resubmits itself would keep every context that it has passed through.
//
// Contexts have no method that returns their parent. So this package finds the field that holds it, by
// reflection and once for each type, and after that reads it directly.
package ctxchain

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/threadpool/threadpool/internal/linked"
)

// SkipCancellation returns the first context, from ctx upwards, that is not one of the standard ones
// which only change when it ends. The result has the same values.
func SkipCancellation(ctx context.Context) context.Context {
	for s := shapeOf(ctx); s.addsNoValues; s = shapeOf(ctx) {
		ctx = s.parentOf(ctx)
	}
	return ctx
}

// IsStandard reports whether the context package made ctx and all that it derives from. It is then neither a
// task's nor one that is reused, which this finds out sooner than asking for each would.
func IsStandard(ctx context.Context) bool {
	for ctx != nil {
		s := shapeOf(ctx)
		if !s.isStandard {
			return false
		}
		ctx = s.parentOf(ctx)
	}
	return true
}

// A shape is what is known of one type of context.
type shape struct {
	methods unsafe.Pointer // identifies the type

	hasParent    bool
	parentOffset uintptr
	isStandard   bool
	addsNoValues bool
	mayBeReused  bool // see refusal
}

// words is the layout of an interface value.
type words struct{ methods, data unsafe.Pointer }

func wordsOf(ctx *context.Context) *words { return (*words)(unsafe.Pointer(ctx)) }

// shapes is a hash table that only grows. A sync.Map would cost more for each context in a chain than
// this does for the whole of a usual one.
var shapes [256]atomic.Pointer[shape]

func shapeOf(ctx context.Context) *shape {
	methods := wordsOf(&ctx).methods
	home := uintptr(methods) / unsafe.Sizeof(words{})
	for i := range uintptr(len(shapes)) {
		slot := &shapes[(home+i)%uintptr(len(shapes))]
		if slot.Load() == nil {
			slot.CompareAndSwap(nil, newShape(ctx))
		}
		if s := slot.Load(); s.methods == methods {
			return s
		}
	}
	return newShape(ctx)
}

func newShape(ctx context.Context) *shape {
	s, t := &shape{methods: wordsOf(&ctx).methods}, reflect.TypeOf(ctx)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if _, isTask := ctx.(linked.Task); isTask { // its values were checked when it was submitted
		return s
	}
	standard := t.PkgPath() == "context"
	s.parentOffset, s.hasParent = findContext(t)
	s.addsNoValues = standard && slices.Contains([]string{"cancelCtx", "timerCtx", "withoutCancelCtx", "stopCtx"}, t.Name())
	s.isStandard, s.mayBeReused = standard, !standard
	return s
}

// findContext returns the offset of the first context.Context in a struct, or in the structs within it.
func findContext(t reflect.Type) (offset uintptr, found bool) {
	if t.Kind() != reflect.Struct {
		return 0, false
	}
	for field := range t.Fields() {
		if field.Type == reflect.TypeFor[context.Context]() {
			return field.Offset, true
		}
		if within, found := findContext(field.Type); found {
			return field.Offset + within, true
		}
	}
	return 0, false
}

// parentOf returns nil if ctx has none. A struct that holds an interface is too large to be stored in one,
// so data points to the struct whether or not ctx is a pointer.
func (s *shape) parentOf(ctx context.Context) context.Context {
	data := wordsOf(&ctx).data
	if !s.hasParent || data == nil {
		return nil
	}
	return *(*context.Context)(unsafe.Add(data, s.parentOffset))
}
