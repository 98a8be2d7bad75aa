package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/fx"
)

type receiverURL string

// newReceiver runs a stand-in for the far end, unless the flags name a real one. Tasks
// use it, so it is on fx.Lifecycle and outlasts the drain.
func newReceiver(lc fx.Lifecycle, f flags) (receiverURL, error) {
	if f.receiver == "" {
		own, err := serve(lc, "127.0.0.1:0", http.HandlerFunc(receiveFlakily))
		return receiverURL(own), err
	}
	if u, err := url.Parse(f.receiver); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("-receiver is %q: it must be an http or https URL", f.receiver)
	}
	return receiverURL(f.receiver), nil
}

// receiveFlakily fails one request in ten, and asks for a pause after one in a hundred.
func receiveFlakily(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(rand.N(10 * time.Millisecond))
	switch dice := rand.N(100); {
	case dice == 0:
		w.Header().Set("Retry-After", "5")
		w.WriteHeader(http.StatusTooManyRequests)
	case dice <= 5:
		w.WriteHeader(http.StatusServiceUnavailable)
	case dice <= 10:
		panic(http.ErrAbortHandler) // hangs up
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}
