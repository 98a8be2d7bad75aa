package main

import (
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
)

type archiveParams struct {
	fx.In
	Pool  *executor.Pool `name:"database"`
	Store *store
}

// newArchive writes events to the database, many in a transaction. It needs no hook:
// the drain flushes a batch that is not yet full.
func newArchive(in archiveParams) (*batch.Batcher[event], error) {
	cfg := batch.Config{Size: 500, Wait: 250 * time.Millisecond, Retry: executor.Retry{Attempts: 10}}
	return batch.New(in.Pool, "events", cfg, in.Store.insertEvents)
}
