// Package access lets this module's packages reach the parts of executor's
// types that users must not see.
package access

// A Door hides a T inside a public struct. The struct embeds it under an
// unexported alias, and so gains no exported field or method; only [Open] gets
// the T out.
type Door[T any] struct{ hidden T }

func (d *Door[T]) open() *T { return &d.hidden }

// Open returns what v hides:
//
//	*executor.Pool       Pool
//	*executor.Registry   Registry
//	*executor.Histogram  histogram.Histogram
//	*executor.Future[T]  promise.Promise[T]
func Open[T any](v interface{ open() *T }) *T { return v.open() }

// PoolOf returns the hidden side of an *executor.Pool.
func PoolOf(p interface{ open() *Pool }) Pool { return *p.open() }

// RegistryOf returns the hidden side of an *executor.Registry.
func RegistryOf(r interface{ open() *Registry }) Registry { return *r.open() }
