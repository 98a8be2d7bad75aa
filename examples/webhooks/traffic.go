package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

type trafficParams struct {
	fx.In
	Intake   poolfx.Intake
	Flags    flags
	API      apiURL
	Receiver *command.Command `name:"receiver"`
	Log      *zap.Logger
}

// generateTraffic stands for the clients. Each customer posts ten events a second.
func generateTraffic(in trafficParams) {
	if in.Flags.customers == 0 {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: in.Flags.customers}}
	var loops sync.WaitGroup
	var accepted atomic.Int64
	every := func(interval time.Duration, tick func(n int)) {
		loops.Go(func() {
			for n, ticks := 1, time.Tick(interval); ; n++ {
				select {
				case <-ticks:
					tick(n)
				case <-ctx.Done():
					return
				}
			}
		})
	}
	start := func() {
		for customer := range in.Flags.customers {
			every(100*time.Millisecond, func(n int) {
				if _, status := postEvent(client, in.API, fmt.Sprint("customer-", customer), n); status == http.StatusAccepted {
					accepted.Add(1)
				}
			})
		}
		every(time.Second, func(int) {
			in.Log.Info("progress", zap.Int64("accepted", accepted.Load()), zap.Uint64("delivered", in.Receiver.Stats().Succeeded))
		})
	}
	in.Intake.Append(fx.StartStopHook(start, func() {
		cancel()
		loops.Wait()
		client.CloseIdleConnections()
	}))
}

// postEvent returns the event's ID if it was accepted. The status is 0 if no answer came.
func postEvent(client *http.Client, api apiURL, customer string, order int) (id string, status int) {
	resp, err := client.Post(fmt.Sprintf("%s/customers/%s/events", api, customer), "application/json",
		strings.NewReader(fmt.Sprintf(`{"order": %d}`, order)))
	if err != nil {
		return "", 0
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return strings.TrimSpace(string(body)), resp.StatusCode
}
