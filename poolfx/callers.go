package poolfx

import (
	"runtime"
	"strings"
)

// fx has no API for what follows, but its call stack tells. Tests fail if a new
// version of fx renames these functions.

// moduleDepth counts the fx.Modules around the Invoke that calls it. fx walks
// its modules recursively, from the root.
func moduleDepth() int { return callersNamed("fx.(*module).invokeAll") - 1 }

// hookAnnotationsLeft counts the fx.OnStart and fx.OnStop annotations of the
// running constructor that have yet to finish appending their hooks. Each wraps
// those before it.
func hookAnnotationsLeft() int { return callersNamed("fx.(*lifecycleHookAnnotation).build.") }

// constructorDepth counts the constructors that are running or waiting for their
// parameters. It is 1 in one that an Invoke asked for directly.
func constructorDepth() int { return callersNamed("dig.(*constructorNode).Call") }

// callersNamed counts the calls on the stack to fx's or dig's functions with a prefix.
func callersNamed(prefix string) (n int) {
	pcs := make([]uintptr, 256)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "go.uber.org/fx.New" {
			break // what is further out belongs to another app
		}
		if strings.HasPrefix(frame.Function, "go.uber.org/"+prefix) {
			n++
		}
	}
	return n
}
