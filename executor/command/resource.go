package command

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
)

// A resource is a result that must be closed: a response with a body, or a value with a Close method.
// Two things follow. It may go on using the context that it was made with, so that outlives the
// call. And if no caller gets it, the command closes it.
type resource struct {
	closer   io.Closer      // nil if the result is no resource
	response *http.Response // nil unless closer is its body
}

// A quietCloser's Close returns nothing, like that of pgx's rows.
type quietCloser interface{ Close() }

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

// resourceOf looks at what run or a fallback has returned.
func resourceOf[T any](result T, err error) resource {
	var zero T
	switch any(zero).(type) { // converting result itself would allocate
	case nil, *http.Response, io.Closer, quietCloser: // nil if T is an interface
		return resourceIn(result, err != nil)
	}
	return resource{}
}

func resourceIn(result any, failed bool) resource {
	if result == nil {
		return resource{}
	}
	// A zero value is what goes with an error when nothing was opened.
	if v := reflect.ValueOf(result); (failed || v.Kind() == reflect.Pointer) && v.IsZero() {
		return resource{}
	}
	switch r := result.(type) {
	case *http.Response:
		if r.Body != nil && r.Body != http.NoBody {
			return resource{closer: r.Body, response: r}
		}
	case io.Closer:
		return resource{closer: r}
	case quietCloser:
		return resource{closer: closerFunc(r.Close)}
	}
	return resource{}
}

// discard closes a result that nobody gets. It calls user code.
func (c *Command) discard(unwanted io.Closer) {
	defer func() {
		if v := recover(); v != nil {
			_ = c.recovered("result's Close", v) // logged, and there is no one to return it to
		}
	}()
	_ = unwanted.Close() // its caller has had another answer
}

// keepFor leaves the context to r, once the function that it was given to has returned. It then
// ends with its caller's, at the given time, or when a response's body is closed. Other resources
// cannot be wrapped without changing their types, so their Close goes unseen.
func (x *callContext) keepFor(r resource, until time.Duration) {
	if r.response != nil {
		// After a 101 the body is the connection. Its owner needs its other methods, and it needs no context.
		if _, upgraded := r.response.Body.(io.Writer); !upgraded {
			r.response.Body = &watchedBody{r.response.Body, x}
		}
	}
	timer := time.AfterFunc(until-x.cmd.now(), func() { x.end(&linked.Ending{Err: context.DeadlineExceeded, Cause: x.timedOut}) })
	unwatch := func() bool { return false }
	if x.caller != nil {
		unwatch = context.AfterFunc(x.caller, func() { x.endWith(x.caller) })
	}
	release := func() {
		timer.Stop()
		unwatch()
	}
	if x.release.Store(&release); x.ended.Load() != nil {
		release()
	}
}

// A watchedBody ends its call's context when it is closed.
type watchedBody struct {
	io.ReadCloser
	ctx *callContext
}

func (b *watchedBody) Close() error {
	defer b.ctx.end(returned) // afterwards, or the connection would not be used again
	return b.ReadCloser.Close()
}
