package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unicode/utf8"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/poolfx"
)

const maxEventBytes = 64 << 10

// An event is what the service takes, stores and delivers.
type event struct {
	ID       string          `json:"id"`
	Customer string          `json:"customer"`
	Data     json.RawMessage `json:"data"`
}

type api struct {
	fx.In
	Archive    *batch.Batcher[event]
	Deliveries *deliveries
}

type apiURL string

// serveAPI puts the server on Intake. So at a stop it goes first, then the pools
// drain, and only then does the database close.
func serveAPI(intake poolfx.Intake, f flags, a api) (apiURL, error) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /customers/{customer}/events", a.accept)
	url, err := serve(intake, f.addr, mux)
	return apiURL(url), err
}

// accept answers 202 once the event is promised to both the receiver and the database.
func (a api) accept(w http.ResponseWriter, r *http.Request) {
	e, err := readEvent(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// The delivery is first because it may be refused. After it, the event must be
	// stored even if the client has gone.
	if err = a.Deliveries.submit(r.Context(), e); err == nil {
		err = a.Archive.Add(context.WithoutCancel(r.Context()), e)
	}
	switch {
	case errors.Is(err, executor.ErrSaturated):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "too many events are waiting to be delivered", http.StatusTooManyRequests)
	case err != nil:
		http.Error(w, "the service is stopping", http.StatusServiceUnavailable)
	default:
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintln(w, e.ID)
	}
}

func readEvent(w http.ResponseWriter, r *http.Request) (event, error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEventBytes))
	e := event{ID: rand.Text(), Customer: r.PathValue("customer"), Data: data}
	switch {
	case err != nil:
		return e, fmt.Errorf("cannot read the body, which may have %d bytes: %w", maxEventBytes, err)
	case !json.Valid(data):
		return e, errors.New("the body must be JSON")
	case !utf8.ValidString(e.Customer):
		return e, errors.New("the customer's name must be UTF-8")
	}
	return e, nil
}
