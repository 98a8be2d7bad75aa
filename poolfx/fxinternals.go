package poolfx

import (
	"reflect"
	"runtime"
	"strings"

	"go.uber.org/fx"
)

// fx has no API for what follows, but its call stack and its private fields tell. Tests
// fail if a new version of fx renames any of them.

// appOf returns the app that fx's own lifecycle belongs to, or nil.
func appOf(lc fx.Lifecycle) *fx.App {
	v := privateField(lc, "Lifecycle", "logger", "app")
	if !v.IsValid() || v.Type() != reflect.TypeFor[*fx.App]() {
		return nil
	}
	return (*fx.App)(v.UnsafePointer())
}

// onError is fx.ErrorHook for an app that is being built. The option will not do: Module is one
// value for all apps, so a handler in it could not tell whose pools to close.
func onError(app *fx.App, handler fx.ErrorHandler) {
	if v := privateField(app, "errorHooks"); v.IsValid() && v.Type() == reflect.TypeFor[[]fx.ErrorHandler]() {
		handlers := (*[]fx.ErrorHandler)(v.Addr().UnsafePointer())
		*handlers = append(*handlers, handler)
	}
}

// replacements returns the values of type T that fx.Replace puts in anywhere in the app, with their
// tags. Asking the graph would not do: the root does not see a module's, and the question would
// build the default pool.
func replacements[T any](app *fx.App) (values []T, tags []string) {
	for modules := []reflect.Value{privateField(app, "root")}; len(modules) > 0 && modules[0].IsValid(); modules = modules[1:] {
		m := modules[0].Elem()
		for _, inner := range m.FieldByName("modules").Seq2() {
			modules = append(modules, inner)
		}
		for _, d := range m.FieldByName("decorators").Seq2() {
			d = reflect.NewAt(d.Type(), d.Addr().UnsafePointer()).Elem()
			annotated := d.FieldByName("Target").Elem()
			if !d.FieldByName("IsReplace").Bool() || annotated.Kind() != reflect.Struct {
				continue
			}
			if value, ok := annotated.FieldByName("Target").Interface().(func() T); ok {
				values = append(values, value())
				tags = append(tags, strings.Join(annotated.FieldByName("ResultTags").Interface().([]string), " "))
			}
		}
	}
	return values, tags
}

// stopName returns the name that fx logs for the OnStop of a hook from withNames.
func stopName(h fx.Hook) string { return privateField(h, "onStopName").String() }

// privateField follows a path of fields from root. It returns the zero Value if there is none.
func privateField(root any, path ...string) reflect.Value {
	v := reflect.ValueOf(root)
	for _, name := range path {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		v = v.FieldByName(name)
	}
	return v
}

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
