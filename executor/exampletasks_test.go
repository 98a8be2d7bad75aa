package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// examplePool returns a pool, and a function that drains it.
func examplePool(cfg executor.Config) (pool *executor.Pool, drain func()) {
	pool, err := executor.New("events", cfg)
	check(err)
	return pool, func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		check(pool.Close(ctx))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func say(text string) executor.Task {
	return func(context.Context) error { fmt.Println(text); return nil }
}

func ExamplePool_ExecuteWith_key() {
	ctx, customer := context.Background(), "acme"
	pool, drain := examplePool(executor.Fixed(8))
	defer drain()

	for _, deliver := range []executor.Task{say("created"), say("paid"), say("shipped")} {
		err := pool.ExecuteWith(ctx, executor.TaskOptions{Key: customer}, deliver)
		check(err)
	}
	// Output:
	// created
	// paid
	// shipped
}

func ExamplePool_ExecuteWith_priority() {
	ctx, sendDigest, sendResetLink := context.Background(), say("digest"), say("reset link")
	pool, drain := examplePool(executor.Single())
	defer drain()

	check(pool.Execute(ctx, func(ctx context.Context) error { // keeps the only worker busy meanwhile
		return errors.Join(
			pool.ExecuteWith(ctx, executor.TaskOptions{Priority: -1}, sendDigest),
			pool.ExecuteWith(ctx, executor.TaskOptions{Priority: 10}, sendResetLink),
		)
	}))
	// Output:
	// reset link
	// digest
}

func ExamplePool_ExecuteWith_delay() {
	ctx, remind := context.Background(), say("reminder")
	pool, drain := examplePool(executor.Single())
	defer drain()

	saveReminder := func(context.Context, error) error { fmt.Println("saved for after the restart"); return nil }
	err := pool.ExecuteWith(ctx, executor.TaskOptions{Delay: time.Hour, OnAbandon: saveReminder}, remind)
	check(err)
	// Output: saved for after the restart
}

func ExampleRetry() {
	ctx, statuses := context.Background(), []int{503, 429, 400}
	pool, drain := examplePool(executor.Single())
	defer drain()
	post := func(context.Context) (status int, retryAfter time.Duration) {
		status, statuses = statuses[0], statuses[1:]
		fmt.Println(status)
		return status, time.Millisecond
	}
	deadLetter := func(_ context.Context, reason error) error { fmt.Println("gave up:", reason); return nil }

	opts := executor.TaskOptions{Retry: executor.Retry{Attempts: 5}, OnAbandon: deadLetter}
	err := pool.ExecuteWith(ctx, opts, func(ctx context.Context) error {
		switch status, retryAfter := post(ctx); {
		case status == http.StatusTooManyRequests:
			return executor.RetryAfter(errors.New("slow down"), retryAfter)
		case status >= 500:
			return fmt.Errorf("status %d", status)
		case status >= 400:
			return executor.Permanent(fmt.Errorf("status %d", status))
		}
		return nil
	})
	check(err)
	// Output:
	// 503
	// 429
	// 400
	// gave up: status 400
}

func ExampleSubmitWith() {
	ctx := context.Background()
	pool, drain := examplePool(executor.Single())
	defer drain()
	quote := func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }

	opts := executor.TaskOptions{MaxWait: 500 * time.Millisecond, Timeout: 100 * time.Millisecond}
	future, err := executor.SubmitWith(ctx, pool, opts, quote)
	check(err)
	_, err = future.Get(ctx)
	fmt.Println(errors.Is(err, executor.ErrTimeout))
	// Output: true
}

func ExampleMap() {
	ctx, ids := context.Background(), []string{"a", "b", "c"}
	pool, drain := examplePool(executor.Fixed(8))
	defer drain()
	fetchUser := func(_ context.Context, id string) (string, error) { return strings.ToUpper(id), nil }

	users, err := executor.Map(ctx, pool, ids, fetchUser)
	fmt.Println(users, err)
	// Output: [A B C] <nil>
}

func ExampleForEach() {
	ctx, rows := context.Background(), slices.Values([]string{"first", "", "third"})
	pool, drain := examplePool(executor.Single())
	defer drain()

	err := executor.ForEach(ctx, pool, rows, func(ctx context.Context, row string) error {
		return index(ctx, row)
	})
	fmt.Println(err)
	// Output:
	// indexed first
	// empty row
}

func index(_ context.Context, row string) error {
	if row == "" {
		return errors.New("empty row")
	}
	fmt.Println("indexed", row)
	return nil
}
