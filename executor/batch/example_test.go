package batch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	pool, err := executor.New("writes", executor.Fixed(2))
	check(err)
	insertAll := func(_ context.Context, events []string) error { fmt.Println(events); return nil }

	events, err := batch.New(pool, "events", batch.Config{Size: 500, Wait: time.Second}, insertAll)
	check(err)
	for _, event := range []string{"created", "paid"} {
		err = events.Add(ctx, event)
		check(err)
	}
	check(pool.Close(ctx)) // flushes the batch, though it is not full
	// Output: [created paid]
}

func ExampleOnAbandon() {
	ctx := context.Background()
	pool, err := executor.New("writes", executor.Fixed(2))
	check(err)
	insertAll := func(context.Context, []string) error { return errors.New("the database is down") }
	spoolToDisk := func(_ context.Context, events []string, reason error) error {
		fmt.Println("spooling", events, "because", reason)
		return nil
	}

	cfg := batch.Config{Size: 500, Wait: time.Second, Retry: executor.Retry{Attempts: 3}}
	events, err := batch.New(pool, "events", cfg, insertAll, batch.OnAbandon(spoolToDisk))
	check(err)
	check(events.Add(ctx, "created"))
	check(pool.Close(ctx))
	// Output: spooling [created] because the database is down
}

func ExampleBatcher_Do() {
	ctx := context.Background()
	pool, err := executor.New("reads", executor.Fixed(2))
	check(err)
	defer pool.Close(ctx)

	type lookup struct{ id, name string }
	users, err := batch.New(pool, "users", batch.Config{Size: 100, Wait: 5 * time.Millisecond, Concurrency: 2},
		func(_ context.Context, lookups []*lookup) error {
			for _, l := range lookups { // one query would fetch them all
				l.name = strings.ToUpper(l.id)
			}
			return nil
		})
	check(err)

	l := &lookup{id: "ada"}
	if err := users.Do(ctx, l); err == nil {
		fmt.Println(l.name)
	}
	// Output: ADA
}

func ExampleBatcher_Do_withdrawn() {
	pool, err := executor.New("writes", executor.Fixed(2))
	check(err)
	defer pool.Close(context.Background())
	insertAll := func(_ context.Context, rows []string) error { fmt.Println(rows); return nil }
	payments, err := batch.New(pool, "payments", batch.Config{Size: 500, Wait: time.Minute}, insertAll)
	check(err)

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	switch err := payments.Do(ctx, "pay 20 to ada"); {
	case errors.Is(err, executor.ErrUnconfirmed):
		fmt.Println("it may be written, so look before you try again")
	case errors.Is(err, context.DeadlineExceeded):
		fmt.Println("it was withdrawn, so try again")
	}
	// Output: it was withdrawn, so try again
}

func ExampleBatcher_Close() {
	ctx := context.Background()
	pool, err := executor.New("writes", executor.Fixed(2))
	check(err)
	defer pool.Close(ctx)
	insertAll := func(_ context.Context, rows []string) error { fmt.Println(rows); return nil }

	rows, err := batch.New(pool, "import-42", batch.Config{Size: 500, Wait: time.Minute}, insertAll)
	check(err)
	check(rows.Add(ctx, "first"))
	check(rows.Close(ctx)) // flushes, and frees the name
	fmt.Println(rows.Stats().Flushed.Items)
	// Output:
	// [first]
	// 1
}
