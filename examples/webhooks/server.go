package main

import (
	"net"
	"net/http"
	"time"

	"go.uber.org/fx"
)

// serve answers on addr from the start of its hook, and returns the server's URL. At
// the stop it waits for the requests in progress.
func serve(lc fx.Lifecycle, addr string, handler http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", err
	}
	// ReadTimeout also keeps a slow client from using up the time for the drain.
	server := &http.Server{Handler: handler, ReadTimeout: 2 * time.Second, IdleTimeout: time.Minute}
	run := func() { _ = server.Serve(listener) } // It returns at Shutdown.
	lc.Append(fx.StartStopHook(func() { go run() }, server.Shutdown))
	return "http://" + listener.Addr().String(), nil
}
