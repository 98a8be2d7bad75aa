package natsfx_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

type Billing struct{}

func NewBilling() *Billing { return new(Billing) }

func (b *Billing) Handle(ctx context.Context, msg natsfx.Message) error {
	var order struct{ ID string }
	if err := json.Unmarshal(msg.Data, &order); err != nil {
		return fmt.Errorf("%w: %w", natsfx.ErrPoison, err) // no retry can mend it
	}
	return b.chargeOnce(ctx, order.ID) // nil acks; an error is retried
}

func (b *Billing) chargeOnce(_ context.Context, id string) error {
	_, err := fmt.Println("charged", id)
	return err
}

func Connect(lc fx.Lifecycle) (*nats.Conn, error) {
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1))
	if err != nil {
		return nil, err
	}
	lc.Append(fx.StopHook(conn.Close))
	return conn, nil
}

// This needs a server with the stream ORDERS. The program in examples/fleet
// brings its own.
func ExampleFeed() {
	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("billing", executor.Config{CorePoolSize: 8, QueueCapacity: 8}),
		fx.Provide(Connect, NewBilling),
		natsfx.Feed[*Billing](natsfx.Config{Stream: "ORDERS", Consumer: "billing", Pool: "billing"}),
	))
}

// Each customer's orders are handled one at a time and in order, by whichever process is free.
// This needs nats-server 2.10.
func ExampleFeed_partitions() {
	createStream := func(conn *nats.Conn) error {
		js, err := jetstream.New(conn)
		if err != nil {
			return err
		}
		_, err = js.CreateStream(context.Background(), jetstream.StreamConfig{
			Name: "ORDERS", Subjects: []string{"orders.*"}, // orders.<customer>
			SubjectTransform: &jetstream.SubjectTransformConfig{
				Source: "orders.*", Destination: "orders.{{partition(16,1)}}.{{wildcard(1)}}",
			},
		})
		return err
	}
	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("billing", executor.Fixed(8)),
		fx.Provide(Connect, NewBilling),
		fx.Invoke(createStream),
		natsfx.Feed[*Billing](natsfx.Config{
			Stream: "ORDERS", Consumer: "billing", Pool: "billing",
			Partitions: 16, Subject: "orders.%d.>",
		}),
	))
}

// A message that is poison, or fails five times, is kept in the stream ORDERS_DEAD. To handle those
// again, POST {"replay": true} to /actuator/feeds/ORDERS.billing with the actuator's token.
func ExampleFeed_deadLetters() {
	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("billing", executor.Fixed(8)),
		poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:8081", Token: os.Getenv("ADMIN_TOKEN")}),
		fx.Provide(Connect, NewBilling),
		natsfx.Feed[*Billing](natsfx.Config{
			Stream: "ORDERS", Consumer: "billing", Pool: "billing",
			Settings: &jetstream.ConsumerConfig{MaxDeliver: 5},
		}),
	))
}

// Archiver writes messages to a database in batches.
type Archiver struct{ rows *batch.Batcher[[]byte] }

func NewArchiver(pool *executor.Pool) (*Archiver, error) {
	rows, err := batch.New(pool, "rows", batch.Config{Size: 500, Wait: time.Second}, func(_ context.Context, rows [][]byte) error {
		_, err := fmt.Println("inserted", len(rows))
		return err
	})
	return &Archiver{rows}, err
}

func (a *Archiver) Handle(ctx context.Context, msg natsfx.Message) error {
	return a.rows.Add(ctx, msg.Data) // the ack waits for the batch, since ctx is the handler's
}

// A message is acked once the work that its handler submitted has succeeded. It takes no worker
// meanwhile, so two workers fill whole batches, and a crash loses no row.
func ExampleFeed_followUpWork() {
	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("archive", executor.Config{CorePoolSize: 2, QueueCapacity: 100}),
		fx.Provide(Connect, fx.Annotate(NewArchiver, fx.ParamTags(`name:"archive"`))),
		natsfx.Feed[*Archiver](natsfx.Config{Stream: "ORDERS", Consumer: "archive", Pool: "archive"}),
	))
}

// Every replica has the job, and each due time runs in at most one of them. This needs a
// server with JetStream.
func ExampleScheduleLock() {
	poolfx.Run(fx.New(
		poolfx.Module,
		fx.Provide(Connect, NewBilling),
		natsfx.ScheduleLock("billing-jobs"),
		poolfx.Schedule("invoices", schedule.Config{Cron: "0 0 6 * * *", Zone: "UTC", OncePerFleet: true},
			func(b *Billing, ctx context.Context) error { return b.chargeOnce(ctx, "subscriptions") }),
	))
}

// A handler can be tested without a broker.
func ExampleHandler() {
	var handler natsfx.Handler = NewBilling()
	fmt.Println(handler.Handle(context.Background(), natsfx.Message{Data: []byte(`{"ID": "A-17"}`)}))
	fmt.Println(handler.Handle(context.Background(), natsfx.Message{Data: []byte(`{`)}))
	// Output:
	// charged A-17
	// <nil>
	// poison message: unexpected end of JSON input
}
