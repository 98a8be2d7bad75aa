package command_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func Example() {
	ctx := context.Background()
	pools := executor.NewRegistry()
	defer pools.Close(ctx)

	prices, err := command.New(pools, "GetPrice", command.Config{Timeout: 20 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	price, err := command.Execute(ctx, prices,
		func(ctx context.Context) (int, error) {
			<-ctx.Done() // the dependency hangs
			return 0, ctx.Err()
		},
		func(_ context.Context, reason error) (int, error) {
			fmt.Println(reason)
			return 100, nil // the last known price
		})
	fmt.Println(price, err)
	// Output:
	// command "GetPrice": timed out after 20ms
	// 100 <nil>
}

// newExample returns a command, and a function that drains its pool.
func newExample(name string, cfg command.Config, opts ...command.Option) (*command.Command, func()) {
	pools := executor.NewRegistry()
	cfg.Timeout = time.Minute
	c, err := command.New(pools, name, cfg, opts...)
	if err != nil {
		log.Fatal(err)
	}
	return c, func() { _ = pools.Close(context.Background()) }
}

func ExampleQueue() {
	ctx := context.Background()
	stock, drain := newExample("GetStock", command.Config{})
	defer drain()

	var futures []*executor.Future[int]
	for _, item := range []string{"tea", "coffee"} {
		futures = append(futures, command.Queue(ctx, stock, func(context.Context) (int, error) { return len(item), nil }, nil))
	}
	for _, future := range futures {
		fmt.Println(future.Get(ctx))
	}
	// Output:
	// 3 <nil>
	// 6 <nil>
}

func ExampleExecute_response() {
	ctx := context.Background()
	invoices, drain := newExample("GetInvoice", command.Config{})
	defer drain()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "invoice 7") }))
	defer server.Close()

	read := func(request *http.Request) ([]byte, error) {
		response, err := command.Execute(ctx, invoices, func(ctx context.Context) (*http.Response, error) {
			return http.DefaultClient.Do(request.WithContext(ctx))
		}, nil)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		return io.ReadAll(response.Body)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	invoice, err := read(request)
	fmt.Println(string(invoice), err)
	// Output: invoice 7 <nil>
}

func ExampleBadRequest() {
	ctx := context.Background()
	users, drain := newExample("GetUser", command.Config{})
	defer drain()

	errNoSuchUser := errors.New("no such user")
	_, err := command.Execute(ctx, users,
		func(context.Context) (string, error) { return "", command.BadRequest(errNoSuchUser) },
		func(context.Context, error) (string, error) { return "guest", nil }) // not called
	fmt.Println(errors.Is(err, errNoSuchUser), errors.Is(err, command.ErrBadRequest))
	// Output: true true
}

func ExampleCommand_Reconfigure() {
	orders, drain := newExample("GetOrder", command.Config{},
		command.WithStateListener(func(name string, from, to command.State) { fmt.Println(name, from, "->", to) }))
	defer drain()

	err := orders.Reconfigure(func(cfg *command.Config) { cfg.Breaker.ForceOpen = true })
	if err != nil {
		log.Fatal(err)
	}
	_, err = command.Execute(context.Background(), orders, func(context.Context) (string, error) { return "order", nil }, nil)
	fmt.Println(err)
	// Output:
	// GetOrder CLOSED -> OPEN
	// command "GetOrder": circuit breaker is open: it is forced open
}

// A command that lasts only as long as a tenant.
func ExampleCommand_Close() {
	pools := executor.NewRegistry()
	defer pools.Close(context.Background())
	webhook, err := command.New(pools, "acme.webhook", command.Config{})
	if err != nil {
		log.Fatal(err)
	}
	again, _ := command.New(pools, "acme.webhook", command.Config{})
	fmt.Println("the same command:", again == webhook)

	webhook.Close() // frees the name, for other settings too
	_, err = command.New(pools, "acme.webhook", command.Config{Timeout: time.Minute})
	fmt.Println(err)
	// Output:
	// the same command: true
	// <nil>
}
