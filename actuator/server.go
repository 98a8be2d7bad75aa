package actuator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
)

// shutdownGrace is short because a server waits five seconds for a connection
// that never sent a request, and browsers open those.
const shutdownGrace = time.Second

// writeTimeout is how long a client may take to read a reply.
const writeTimeout = 30 * time.Second

// running is what Start starts.
type running struct {
	mu      sync.Mutex
	stop    context.CancelFunc // nil until Start
	stopped bool
	server  *http.Server // nil without Addr
	addr    string

	goroutines sync.WaitGroup
}

// Start samples the pools each second, for the dashboard's charts and to log
// the diagnosis, and opens the server if [Config.Addr] is set. ctx bounds only
// the start. A handler that was not started still answers requests, and samples
// when they come. poolfx.Module calls Start and Stop itself.
func (h *Handler) Start(ctx context.Context) error {
	run := &h.running
	run.mu.Lock()
	defer run.mu.Unlock()
	if run.stop != nil || run.stopped {
		return errors.New("actuator: the handler was already started or stopped, and starts only once")
	}
	if h.addr != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", h.addr)
		if err != nil {
			return fmt.Errorf("actuator: cannot listen on Addr %q, so free that port or choose another: %w", h.addr, err)
		}
		run.addr, run.server = listener.Addr().String(), h.newServer()
		run.goroutines.Go(func() {
			if err := run.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				h.log.Error("the actuator's server failed", zap.Error(err))
			}
		})
		h.log.Info("actuator listening", zap.String("addr", run.addr))
	}
	ctx, run.stop = context.WithCancel(context.Background())
	run.goroutines.Go(func() { h.watch(ctx) })
	return nil
}

func (h *Handler) newServer() *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" && h.serves("dashboard") {
				w.Header().Set("Location", base+"/dashboard") // relative, to keep a prefix that a proxy has removed
				w.WriteHeader(http.StatusFound)
				return
			}
			h.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxBody,
		ErrorLog:          zap.NewStdLog(h.log),
	}
}

// Addr returns the address that the server listens on, with the port that the
// system chose if [Config.Addr] has port 0. It is empty before Start, and
// without a server.
func (h *Handler) Addr() string {
	h.running.mu.Lock()
	defer h.running.mu.Unlock()
	return h.running.addr
}

// Stop ends what Start started. Requests in progress get a second, or until ctx
// ends, and are then cut off, which is not an error; health checks that are still
// running have their contexts cancelled. The metrics leave the registry given to
// [WithPrometheus], so that another handler can use it. Call Stop after the pools have
// closed, so that probes and scrapes see the drain.
func (h *Handler) Stop(ctx context.Context) (err error) {
	run := &h.running
	run.mu.Lock()
	stop, server := run.stop, run.server
	run.stopped = true
	run.mu.Unlock()

	if stop != nil {
		stop()
	}
	if server != nil {
		ctx, cancel := context.WithTimeout(ctx, shutdownGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			err = server.Close()
		}
	}
	for _, c := range h.checks {
		c.abandon()
	}
	run.goroutines.Wait()
	h.unregister()
	h.unwatch()
	return err
}
