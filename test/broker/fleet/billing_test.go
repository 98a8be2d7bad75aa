package fleet_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

const partitions = 8

// What a billing process does at a signal.
const (
	pauseSignal  = syscall.SIGUSR1
	resumeSignal = syscall.SIGUSR2
	replaySignal = syscall.SIGHUP
)

// The files of the directory that billing processes share.
const (
	chargesFile = "charges" // a line for each order, from the handler
	auditFile   = "audit"   // the same, from a batcher
	mendedFile  = "mended"  // if it exists, no order is bad
)

// unreachableFile exists while the process with that id cannot reach the place where it records charges.
func unreachableFile(pid int) string { return fmt.Sprint("unreachable-", pid) }

// bill is the main function of a process that handles orders by partition, and audits them in batches.
func bill(args []string) {
	flags := flag.NewFlagSet("billing", flag.ExitOnError)
	url, dir := flags.String("nats", "", "the brokers' URLs"), flags.String("dir", "", "the shared directory")
	_ = flags.Parse(args) // it exits on an error

	fx.New(
		poolfx.Module,
		poolfx.Pool("billing", executor.Fixed(2)),
		natsfx.Feed[*billing](natsfx.Config{
			Stream: streamName, Consumer: consumerName, Pool: "billing", Partitions: partitions, Subject: subject + ".%d.*",
			Settings: &jetstream.ConsumerConfig{AckWait: 4 * time.Second},
		}),
		fx.Provide(zap.NewDevelopment),
		fx.Provide(func(lc fx.Lifecycle) (*nats.Conn, error) {
			conn, err := nats.Connect(*url, nats.MaxReconnects(-1))
			lc.Append(fx.StopHook(conn.Close))
			return conn, err
		}),
		fx.Provide(fx.Annotate(func(pool *executor.Pool) (b *billing, err error) {
			b = &billing{dir: *dir}
			b.audit, err = batch.New(pool, "audit", batch.Config{Size: partitions, Wait: 100 * time.Millisecond},
				func(_ context.Context, orders []string) error { return b.append(auditFile, orders...) })
			return b, err
		}, fx.ParamTags(`name:"billing"`))),
		fx.Invoke(obeySignals),
	).Run()
}

type billing struct {
	dir   string
	audit *batch.Batcher[string]
}

func (b *billing) Handle(ctx context.Context, msg natsfx.Message) error {
	if msg.Header.Get("Bad") != "" && !b.has(mendedFile) {
		return natsfx.ErrPoison
	}
	for waits := true; waits; waits = b.has(unreachableFile(os.Getpid())) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err := b.append(chargesFile, string(msg.Data)); err != nil {
		return err
	}
	return b.audit.Add(ctx, string(msg.Data))
}

func (b *billing) has(name string) bool {
	_, err := os.Stat(filepath.Join(b.dir, name))
	return err == nil
}

func (b *billing) append(name string, lines ...string) error {
	file, err := os.OpenFile(filepath.Join(b.dir, name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	return err
}

// obeySignals does what the actuator would, and prints the result. It tries again, as an operator would,
// while the cluster elects a leader.
func obeySignals(registry *executor.Registry) {
	feed, ctx := catalog.All[seam.Feed](registry.Seam().Catalog(), catalog.Feeds)[0], context.Background()
	obey := func(s os.Signal) error {
		if s == replaySignal {
			return feed.Replay(ctx)
		}
		return feed.Pause(ctx, s == pauseSignal)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, pauseSignal, resumeSignal, replaySignal)
	go func() {
		for s := range signals {
			for err := obey(s); err != nil; err = obey(s) {
				fmt.Println("could not obey:", err)
				time.Sleep(time.Second)
			}
			fmt.Println("obeyed", s)
		}
	}()
}
