package seam

import (
	"errors"
	"runtime/debug"
)

var errGoexit = errors.New("runtime.Goexit was called")

// A Panic has the fields of an executor.PanicError, and so converts to one.
type Panic struct {
	Value any
	Stack []byte
}

// Recovered takes the result of recover, which is nil during runtime.Goexit.
func Recovered(v any) *Panic {
	if v == nil {
		v = errGoexit
	}
	return &Panic{Value: v, Stack: debug.Stack()}
}
