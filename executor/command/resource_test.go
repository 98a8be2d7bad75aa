package command_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// callFor is fixture.call for any type of result.
func callFor[T any](ctx context.Context, f fixture, run func(context.Context) (T, error),
	fallback func(context.Context, error) (T, error),
) (T, error) {
	if f.queued {
		return command.Queue(ctx, f.Command, run, fallback).Get(bg)
	}
	return command.Execute(ctx, f.Command, run, fallback)
}

// A conn counts the calls of Close, and keeps the context that it was opened with.
type conn struct {
	io.Reader
	ctx    context.Context
	closes atomic.Int32
}

func (c *conn) Close() error { c.closes.Add(1); return nil }

// open returns a run that gives c and err after d, whatever its context says.
func (c *conn) open(d time.Duration, err error) func(context.Context) (*conn, error) {
	return func(ctx context.Context) (*conn, error) {
		c.ctx = ctx
		time.Sleep(d)
		return c, err
	}
}

func (c *conn) asFallback(d time.Duration, err error) func(context.Context, error) (*conn, error) {
	return func(ctx context.Context, _ error) (*conn, error) { return c.open(d, err)(ctx) }
}

func noConn(context.Context) (*conn, error) { return nil, errDown }

type (
	connByValue struct{ *conn }
	rows        struct{ c *conn } // its Close returns nothing
	fragile     struct{ c *conn }
)

func (r rows) Close()          { _ = r.c.Close() }
func (f fragile) Close() error { _ = f.c.Close(); panic("boom") }

// shapes are the results that can hold a conn.
var shapes = map[string]func(*conn) any{
	"pointer":  func(c *conn) any { return c },
	"struct":   func(c *conn) any { return connByValue{c} },
	"rows":     func(c *conn) any { return rows{c} },
	"fragile":  func(c *conn) any { return fragile{c} },
	"response": func(c *conn) any { return &http.Response{Body: c} },
}

func inModesAndShapes(t *testing.T, test func(t *testing.T, m mode, c *conn, open opener)) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			inModes(t, modes, func(t *testing.T, m mode) {
				c := new(conn)
				test(t, m, c, func(d time.Duration, err error) func(context.Context) (any, error) {
					return func(ctx context.Context) (any, error) {
						_, err := c.open(d, err)(ctx)
						return shape(c), err
					}
				})
			})
		})
	}
}

type opener = func(time.Duration, error) func(context.Context) (any, error)

func TestClosableResultKeepsItsContextUntilTheTimeout(t *testing.T) {
	inModesAndShapes(t, func(t *testing.T, m mode, c *conn, open opener) {
		f, start := m.build(t, command.Config{}), time.Now()
		_, err := callFor(bg, f, open(time.Millisecond, nil), nil)
		require.NoError(t, err)
		<-c.ctx.Done()
		assert.Equal(t, time.Second, time.Since(start))
		assert.Equal(t, context.DeadlineExceeded, c.ctx.Err())
		assert.ErrorIs(t, context.Cause(c.ctx), command.ErrTimeout)
		synctest.Wait()
		assert.Zero(t, c.closes.Load(), "it is the caller's to close")
		assert.Equal(t, command.Stats{Succeeded: 1}, f.counts())
	})
}

func TestClosableResultsContextEndsWithItsCallers(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		for _, fromFallback := range []bool{false, true} {
			c := new(conn)
			run := c.open(0, nil)
			if fromFallback {
				run = noConn
			}
			ctx, cancel := context.WithCancel(bg)
			got, err := callFor(ctx, f, run, c.asFallback(0, nil))
			require.NoError(t, err)
			require.Same(t, c, got)
			done, start := c.ctx.Done(), time.Now()
			time.AfterFunc(time.Millisecond, cancel)
			<-done
			assert.Equal(t, time.Millisecond, time.Since(start))
			assert.Zero(t, c.closes.Load())
		}
	})
}

func TestClosableResultOfAQueuedFallbackKeepsItsContextForOneTimeout(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		c := new(conn)
		_, err := callFor(bg, m.build(t, command.Config{}), noConn, c.asFallback(time.Minute, nil))
		require.NoError(t, err)
		start := time.Now()
		<-c.ctx.Done()
		assert.Equal(t, time.Second, time.Since(start))
		assert.ErrorIs(t, context.Cause(c.ctx), command.ErrTimeout)
	})
}

func TestResultThatComesAfterTheTimeoutIsClosed(t *testing.T) {
	for _, takes := range []time.Duration{time.Second, time.Minute} {
		inModesAndShapes(t, func(t *testing.T, m mode, c *conn, open opener) {
			got, err := callFor(bg, m.build(t, command.Config{}), open(takes, nil), func(context.Context, error) (any, error) { return "cached", nil })
			require.NoError(t, err)
			assert.Equal(t, "cached", got)
			time.Sleep(time.Hour)
			assert.EqualValues(t, 1, c.closes.Load())
		})
	}
}

func TestResultThatComesWithAnErrorIsClosed(t *testing.T) {
	for _, failure := range []error{errDown, command.BadRequest(errDown)} {
		inModesAndShapes(t, func(t *testing.T, m mode, c *conn, open opener) {
			f := m.build(t, command.Config{})
			got, err := callFor(bg, f, open(0, failure), nil)
			assert.Equal(t, failure, err)
			assert.Nil(t, got)
			assert.EqualValues(t, 1, c.closes.Load())

			_, err = callFor(bg, f, func(context.Context) (any, error) { return nil, errDown },
				func(ctx context.Context, _ error) (any, error) { return open(0, failure)(ctx) })
			assert.ErrorIs(t, err, failure)
			assert.EqualValues(t, 2, c.closes.Load(), "a fallback's too")
			assert.Zero(t, f.Stats().Panicked)
		})
	}
}

func TestResultIsClosedIfItsCallerHasLeft(t *testing.T) {
	inModes(t, []mode{modes[0], modes[1], modes[3]}, func(t *testing.T, m mode) {
		c := new(conn)
		ctx, cancel := context.WithTimeout(bg, time.Millisecond)
		defer cancel()
		_, err := callFor(ctx, m.build(t, command.Config{}), c.open(2*time.Millisecond, nil), nil)
		assert.Equal(t, context.DeadlineExceeded, err)
		time.Sleep(3 * time.Millisecond)
		assert.EqualValues(t, 1, c.closes.Load())
	})
}

func TestResultOfACancelledFutureIsClosed(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		f, c := m.build(t, command.Config{}), new(conn)
		for i, run := range []func(context.Context) (*conn, error){c.open(time.Millisecond, nil), noConn} {
			future := command.Queue(bg, f.Command, run, c.asFallback(time.Millisecond, nil))
			synctest.Wait()
			future.Cancel()
			time.Sleep(2 * time.Millisecond)
			got, err := future.Get(bg)
			assert.ErrorIs(t, err, context.Canceled)
			assert.Nil(t, got)
			assert.EqualValues(t, i+1, c.closes.Load())
		}
	})
}

func TestResultIsClosedIfAHookUsesUpItsTime(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		slow := executor.WithHooks(executor.Hooks{AfterExecute: func(context.Context, error) { time.Sleep(time.Minute) }})
		c := new(conn)
		_, err := callFor(bg, m.buildOn(t, newRegistry(t, slow), command.Config{}), c.open(0, nil), nil)
		assert.ErrorIs(t, err, command.ErrTimeout)
		time.Sleep(time.Hour)
		assert.EqualValues(t, 1, c.closes.Load())
	})
}

func TestResultThatRacesItsCallerIsEitherReturnedOrClosed(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{Breaker: command.BreakerConfig{ForceClosed: true}})
		for range 300 {
			c := new(conn)
			ctx, cancel := context.WithCancel(bg)
			time.AfterFunc(time.Millisecond, cancel)
			got, err := callFor(ctx, f, c.open(time.Millisecond, nil), nil)
			synctest.Wait()
			require.Equal(t, err == nil, got != nil)
			require.Equal(t, err != nil, c.closes.Load() == 1)
		}
	})
}

func TestEmptyResultIsNotClosedAndKeepsNoContext(t *testing.T) {
	for _, result := range []any{nil, (*conn)(nil), (*http.Response)(nil), &http.Response{}, &http.Response{Body: http.NoBody}} {
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{})
			var kept context.Context
			got, err := callFor(bg, f, func(ctx context.Context) (any, error) { kept = ctx; return result, nil }, nil)
			require.NoError(t, err)
			assert.Equal(t, result, got)
			assert.Equal(t, context.Canceled, kept.Err())

			_, err = callFor(bg, f, func(context.Context) (any, error) { return result, errDown }, nil)
			assert.Equal(t, errDown, err)
		})
	}
}

// A descriptor's zero value is one that the call did not open.
type descriptor int

func (descriptor) Close() error { zeroCloses.Add(1); return nil }

var zeroCloses atomic.Int32

func TestZeroValueThatComesWithAnErrorIsNotClosed(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		_, err := callFor(bg, m.build(t, command.Config{}), func(context.Context) (descriptor, error) { return 0, errDown }, nil)
		assert.Equal(t, errDown, err)
		assert.Zero(t, zeroCloses.Load())
	})
}

func TestClosedResponsesLeaveNothingBehind(t *testing.T) {
	const calls = 5000 // each would keep several hundred bytes
	for _, m := range modes {
		f := m.build(t, command.Config{Timeout: time.Hour})
		ctx, cancel := context.WithCancel(bg)
		before := heap()
		for range calls {
			response, err := callFor(ctx, f, func(context.Context) (*http.Response, error) { return &http.Response{Body: new(conn)}, nil }, nil)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
		}
		assert.Less(t, heap()-before, int64(calls*40), m.name)
		cancel()
	}
}

func TestResponsesBodyCanBeReadAfterTheCall(t *testing.T) {
	text, proceed := strings.Repeat("order ", 200_000), make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-proceed
		_, _ = io.WriteString(w, text)
	}))
	defer server.Close()
	defer close(proceed)

	var used context.Context
	get := func(ctx context.Context) (*http.Response, error) {
		used = ctx
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		if err != nil {
			return nil, err
		}
		return server.Client().Do(request)
	}
	for _, m := range modes {
		for _, cfg := range []command.Config{{}, forcedOpen} { // from run, and from the fallback
			cfg.Timeout = time.Hour
			response, err := callFor(bg, m.build(t, cfg), get, func(ctx context.Context, _ error) (*http.Response, error) { return get(ctx) })
			require.NoError(t, err)
			proceed <- struct{}{}
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err, m.name)
			assert.Equal(t, len(text), len(body))
			require.NoError(t, used.Err())
			require.NoError(t, response.Body.Close())
			if used != bg {
				assert.Equal(t, context.Canceled, used.Err())
			}
		}
	}
}

func TestUpgradedConnectionStaysWritableAndOutlastsItsContext(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		peer, buffered, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer peer.Close()
		_, _ = io.WriteString(peer, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(peer, buffered)
	}))
	defer server.Close()

	for _, m := range modes {
		ctx, cancel := context.WithCancel(bg)
		response, err := callFor(ctx, m.build(t, command.Config{Timeout: time.Hour}), func(ctx context.Context) (*http.Response, error) {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
			if err != nil {
				return nil, err
			}
			request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
			return server.Client().Do(request)
		}, nil)
		cancel()
		require.NoError(t, err)
		require.Implements(t, (*io.Writer)(nil), response.Body)
		_, err = io.WriteString(response.Body.(io.Writer), "hello\n")
		require.NoError(t, err)
		echo, err := bufio.NewReader(response.Body).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "hello\n", echo)
		require.NoError(t, response.Body.Close())
	}
}

func TestResultThatNobodyReadsFromItsFutureIsClosed(t *testing.T) {
	for name, tc := range map[string]struct {
		leave func(future *executor.Future[*conn], cancel func())
		err   error
	}{
		"Cancel":          {func(future *executor.Future[*conn], _ func()) { future.Cancel() }, context.Canceled},
		"the caller left": {func(_ *executor.Future[*conn], cancel func()) { cancel() }, context.Canceled},
		"the timeout":     {func(*executor.Future[*conn], func()) { time.Sleep(time.Second) }, command.ErrTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			inModes(t, queuedModes, func(t *testing.T, m mode) {
				for _, cfg := range []command.Config{{}, forcedOpen} { // from run, and from the fallback
					for _, read := range []bool{false, true} {
						c := new(conn)
						ctx, cancel := context.WithCancel(bg)
						future := command.Queue(ctx, m.build(t, cfg).Command, c.open(0, nil), c.asFallback(0, nil))
						<-future.Done()
						if read {
							_, _ = future.Get(bg)
						}
						tc.leave(future, cancel)
						synctest.Wait()
						assert.Equal(t, read && name == "Cancel", c.ctx.Err() == nil)
						if got, err := future.Get(bg); read {
							assert.Same(t, c, got)
							assert.Zero(t, c.closes.Load())
						} else {
							assert.ErrorIs(t, err, tc.err)
							assert.EqualValues(t, 1, c.closes.Load())
						}
						cancel()
					}
				}
			})
		})
	}
}
