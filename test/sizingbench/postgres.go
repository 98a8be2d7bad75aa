package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/test/postgres"
)

const (
	connections = 20
	accounts    = 100_000
)

// startPostgres returns an update through a small pool of connections to a new server. Each
// holds its connection for 10 to 20 ms more, which stands for a network and a disk. Without
// that the server would share the processors with its client, and this would be CPU-bound too.
func startPostgres(ctx context.Context) (_ executor.Task, _ func() error, err error) {
	db, _, stop, err := postgres.Start(ctx)
	if err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	if _, err := db.ExecContext(ctx, fmt.Sprintf(`
		CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
		INSERT INTO accounts SELECT id, 0 FROM generate_series(1, %d) AS id`, accounts)); err != nil {
		return nil, nil, errors.Join(err, stop())
	}
	return func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, `UPDATE accounts SET balance = balance + 1 WHERE id = $1 RETURNING pg_sleep($2)`,
			1+rand.N(accounts), 0.01+0.01*rand.Float64())
		return err
	}, stop, nil
}
