package actuator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	checkTimeout = 3 * time.Second

	// A call is hung if it has not returned by its timeout. Each holds a goroutine, and
	// perhaps a connection, so these limit how many there are and how fast they come.
	mostHungCalls = 32
	longestPause  = 5 * time.Minute
)

// A check runs an indicator once for all the requests that overlap.
//
// A hung call does not stop the checking, since the next one may find the dependency
// well. While each in turn hangs, the pause from one call's start to the next doubles:
//
//	0 s   3 s       9 s               21 s
//	├─────├─────────├─────────────────├───── and so on, to longestPause
type check struct {
	HealthIndicator
	log *zap.Logger

	mu      sync.Mutex
	current *call         // the latest, until it returns
	running int           // calls that have not returned, the current one included
	pause   time.Duration // from the start of the current call to that of the next
	down    bool          // the last result, so that only changes are logged
	gaveUp  bool          // mostHungCalls are running, and that was logged
}

// A call is one run of an indicator. Its result is the cause of its context.
type call struct {
	ctx     context.Context
	finish  context.CancelCauseFunc
	started time.Time
}

var (
	errHealthy     = errors.New("healthy")
	errAbandoned   = errors.New("the actuator has stopped")
	errNoReply     = fmt.Errorf("the check gave no answer within %v", checkTimeout)
	errTooManyHung = fmt.Errorf("%d checks have ignored their contexts and not returned, so none will start until one does", mostHungCalls)
)

func newChecks(indicators []HealthIndicator, log *zap.Logger) (checks []*check, _ error) {
	taken := map[string]bool{"liveness": true, "readiness": true}
	for _, in := range indicators {
		switch {
		case strings.Trim(in.Name, ". ") == "":
			return nil, fmt.Errorf("actuator: health indicator %q: give it a name, such as \"db\"", in.Name)
		case taken[in.Name]:
			return nil, fmt.Errorf("actuator: health indicator %q: the name is taken", in.Name)
		case in.Check == nil:
			return nil, fmt.Errorf("actuator: health indicator %q: Check is nil", in.Name)
		}
		taken[in.Name] = true
		checks = append(checks, &check{HealthIndicator: in, log: log})
	}
	return checks, nil
}

// begin returns the call whose result answers a request, and starts one if it is time to.
func (c *check) begin() *call {
	giveUp := false
	defer func() { // outside the lock, since the logger is the user's
		if giveUp {
			c.log.Error("health indicator is no longer checked", zap.String("indicator", c.Name), zap.Error(errTooManyHung))
		}
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.current == nil:
		c.pause = checkTimeout
	case time.Since(c.current.started) < c.pause:
		return c.current
	case c.running < mostHungCalls:
		c.pause = min(2*c.pause, longestPause)
	default:
		giveUp, c.gaveUp = !c.gaveUp, true
		ctx, finish := context.WithCancelCause(context.Background())
		finish(errTooManyHung)
		return &call{ctx: ctx}
	}

	limited, release := context.WithTimeoutCause(context.Background(), checkTimeout, errNoReply)
	k := &call{started: time.Now()}
	k.ctx, k.finish = context.WithCancelCause(limited)
	stopAlarm := context.AfterFunc(limited, func() { c.note(errNoReply) })
	c.current, c.gaveUp = k, false
	c.running++
	go c.run(k.ctx, func(result error) {
		if stopAlarm() && context.Cause(k.ctx) != errAbandoned {
			c.note(result)
		}
		c.mu.Lock()
		if c.running--; c.current == k {
			c.current = nil
		}
		c.mu.Unlock()
		k.finish(result)
		release()
	})
	return k
}

// run calls the indicator, and then done however that ends.
func (c *check) run(ctx context.Context, done func(result error)) {
	result := errors.New("the check called runtime.Goexit")
	defer func() {
		if v := recover(); v != nil {
			result = fmt.Errorf("the check panicked: %v", v)
		}
		done(result)
	}()
	if err := c.Check(ctx); err != nil {
		result = errors.New(err.Error()) // Error is user code too
	} else {
		result = errHealthy
	}
}

// abandon ends the context of the call in progress, and frees those who wait for it.
func (c *check) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		c.current.finish(errAbandoned)
	}
}

// note logs a change, because a probe's reply does not say why it failed.
func (c *check) note(result error) {
	c.mu.Lock()
	was := c.down
	c.down = result != errHealthy
	c.mu.Unlock()
	switch {
	case !was && result != errHealthy:
		c.log.Warn("health indicator is down", zap.String("indicator", c.Name), zap.Error(result))
	case was && result == errHealthy:
		c.log.Info("health indicator is up again", zap.String("indicator", c.Name))
	}
}

func (c *call) wait() error {
	<-c.ctx.Done()
	if err := context.Cause(c.ctx); err != errHealthy {
		return err
	}
	return nil
}
