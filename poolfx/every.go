package poolfx

import (
	"context"
	"time"
)

// every calls tick on a goroutine of its own, once each interval. stop ends
// that and waits for the goroutine; it may be called more than once.
func every(interval time.Duration, tick func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				tick()
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
