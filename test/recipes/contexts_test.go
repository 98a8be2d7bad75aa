package recipes_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/executortest"
)

type traceKey struct{}

// detached is how programs kept a context's values before context.WithoutCancel.
type detached struct{ parent context.Context }

func (detached) Deadline() (time.Time, bool) { return time.Time{}, false }
func (detached) Done() <-chan struct{}       { return nil }
func (detached) Err() error                  { return nil }
func (d detached) Value(key any) any         { return d.parent.Value(key) }

// derivations are what a handler may do to a context before it submits with it.
var derivations = map[string]func(context.Context) context.Context{
	"itself":          func(ctx context.Context) context.Context { return ctx },
	"with a value":    func(ctx context.Context) context.Context { return context.WithValue(ctx, traceKey{}, 1) },
	"without cancel":  context.WithoutCancel,
	"in its own type": func(ctx context.Context) context.Context { return detached{ctx} },
	"several deep": func(ctx context.Context) context.Context {
		ctx, cancel := context.WithTimeout(&detached{ctx}, time.Minute)
		defer cancel()
		return context.WithoutCancel(context.WithValue(ctx, traceKey{}, 1))
	},
}

// A handler returns the text of its answer.
type handler func(ctx context.Context, user string) string

// The servers serve GET /{user}, and return their URL. They put the user in the context, under "user".

func serveGin(t *testing.T, pass func(*gin.Context) context.Context, handle handler) string {
	gin.SetMode(gin.TestMode)
	router := gin.New()
	router.GET("/:user", func(c *gin.Context) {
		c.Set("user", c.Param("user"))
		c.String(http.StatusOK, handle(pass(c), c.Param("user")))
	})
	return serve(t, router)
}

func serve(t *testing.T, router http.Handler) string {
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	return server.URL
}

func serveFasthttp(t *testing.T, handle handler) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := &fasthttp.Server{NoDefaultDate: true, Handler: func(c *fasthttp.RequestCtx) {
		user := string(c.Path()[1:])
		c.SetUserValue("user", user)
		c.SetBodyString(handle(c, user))
	}}
	served := make(chan error)
	go func() { // one connection at a time, since Serve leaves a goroutine asleep for ten seconds
		conn, err := listener.Accept()
		for ; err == nil; conn, err = listener.Accept() {
			_ = server.ServeConn(conn)
		}
		served <- err
	}()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		require.NoError(t, listener.Close())
		require.ErrorIs(t, <-served, net.ErrClosed)
	})
	return "http://" + listener.Addr().String()
}

func get(t *testing.T, url string) string {
	reply, err := http.Get(url) //nolint:noctx // on loopback
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

func TestAContextThatWillBeReusedIsRefused(t *testing.T) {
	pools := executor.NewRegistry()
	defer func() { require.NoError(t, pools.Close(bg)) }()
	pool, err := pools.New("orders", executor.Fixed(1))
	require.NoError(t, err)
	isolated, err := command.New(pools, "isolated", command.Config{})
	require.NoError(t, err)
	counted, err := command.New(pools, "counted", command.Config{Isolation: command.Semaphore})
	require.NoError(t, err)

	call := func(context.Context) (int, error) { return 0, nil }
	task := func(context.Context) error { return nil }
	fallback := func(context.Context, error) (int, error) { return 0, nil }
	errOf := func(_ any, err error) error { return err }
	submissions := map[string]executor.Task{
		"Execute":     func(ctx context.Context) error { return pool.Execute(ctx, task) },
		"ExecuteWith": func(ctx context.Context) error { return pool.ExecuteWith(ctx, executor.TaskOptions{Key: "k"}, task) },
		"Submit":      func(ctx context.Context) error { return errOf(executor.Submit(ctx, pool, call)) },
		"SubmitWith": func(ctx context.Context) error {
			return errOf(executor.SubmitWith(ctx, pool, executor.TaskOptions{}, call))
		},
		"InvokeAny": func(ctx context.Context) error { return errOf(executor.InvokeAny(ctx, pool, call)) },
		"Map": func(ctx context.Context) error {
			return errOf(executor.Map(ctx, pool, []int{1}, func(context.Context, int) (int, error) { return 0, nil }))
		},
		"a command":        func(ctx context.Context) error { return errOf(command.Execute(ctx, isolated, call, fallback)) },
		"a queued command": func(ctx context.Context) error { return errOf(command.Queue(ctx, counted, call, fallback).Get(bg)) },
	}
	for how, derive := range derivations {
		for name, submit := range submissions {
			t.Run(name+" "+how, func(t *testing.T) {
				handle := func(ctx context.Context, _ string) string { return fmt.Sprint(submit(derive(ctx))) }
				live := func(c *gin.Context) context.Context { return c }
				aborted := func(c *gin.Context) context.Context { c.Abort(); return c }
				assert.Contains(t, get(t, serveGin(t, live, handle)+"/ann"), "pass c.Request.Context(), or c.Copy()")
				assert.Contains(t, get(t, serveGin(t, aborted, handle)+"/ann"), "pass c.Request.Context(), or c.Copy()")
				assert.Contains(t, get(t, serveFasthttp(t, handle)+"/ann"), "pass context.Background()")
			})
		}
	}
	assert.Zero(t, pool.Stats().Accepted)
}

// readLater has 20 users each submit a task, which reads its context once all have had their answer. It returns
// what each one's task read.
func readLater(t *testing.T, serve func(handler) string, read func(context.Context) string) (seen []string) {
	const users = 20
	pool, answered := executortest.New(t, executor.Single()), make(chan struct{})
	url := serve(func(ctx context.Context, _ string) string {
		return fmt.Sprint(pool.Execute(ctx, func(ctx context.Context) error {
			<-answered
			seen = append(seen, read(ctx))
			return nil
		}))
	})
	for user := range users {
		assert.Equal(t, "<nil>", get(t, fmt.Sprint(url, "/", user)))
	}
	close(answered)
	require.NoError(t, pool.Close(bg))
	require.Len(t, seen, users)
	return seen
}

func TestATaskReadsNoOtherUsersData(t *testing.T) {
	for how, derive := range derivations {
		t.Run("a copy of gin's context "+how, func(t *testing.T) {
			seen := readLater(t, func(handle handler) string {
				return serveGin(t, func(c *gin.Context) context.Context { return derive(c.Copy()) }, handle)
			}, func(ctx context.Context) string { return fmt.Sprint(ctx.Value("user")) })
			for user, read := range seen {
				assert.Equal(t, strconv.Itoa(user), read)
			}
		})
		t.Run("chi's context "+how, func(t *testing.T) {
			type userKey struct{}
			seen := readLater(t, func(handle handler) string {
				router := chi.NewRouter()
				router.Get("/{user}", func(w http.ResponseWriter, r *http.Request) {
					user := chi.URLParam(r, "user")
					fmt.Fprint(w, handle(derive(context.WithValue(r.Context(), userKey{}, user)), user))
				})
				return serve(t, router)
			}, func(ctx context.Context) string {
				return fmt.Sprint(ctx.Value(userKey{}), " ", chi.URLParamFromCtx(ctx, "user"))
			})
			for user, read := range seen {
				assert.Equal(t, strconv.Itoa(user)+" ", read, "the task has the request's values, but not its route")
			}
		})
	}
}

func TestNoHookOfADroppedTaskGetsChisRoute(t *testing.T) {
	routes := make(chan *chi.Context, 2)
	pool := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{
		Dropped: func(ctx context.Context, _ error) { routes <- chi.RouteContext(ctx) },
	}))
	router := chi.NewRouter()
	router.Get("/{user}", func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, pool.ExecuteWith(r.Context(), executor.TaskOptions{Delay: time.Hour, OnAbandon: func(ctx context.Context, _ error) error {
			routes <- chi.RouteContext(ctx)
			return nil
		}}, func(context.Context) error { return nil }))
	})
	get(t, serve(t, router)+"/ann")
	pool.ShutdownNow()
	assert.Nil(t, <-routes)
	assert.Nil(t, <-routes)
}
