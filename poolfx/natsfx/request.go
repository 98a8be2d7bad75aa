package natsfx

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const requestTimeout = 5 * time.Second

var errNotRunning = errors.New("the feed is not running")

// onPump has the pump run an errand, and waits until that has called reply, then or later.
//
// It is how other goroutines reach the broker. The client's own requests ignore their contexts
// while the connection is blocked, and take a missing permission for a timeout.
func onPump[T any](ctx context.Context, f *feed, errand func(p *pump, reply func(T, error))) (none T, _ error) {
	if !f.started.Load() {
		return none, errNotRunning
	}
	var value T
	replied := make(chan error, 1)
	run := func(p *pump) {
		errand(p, func(v T, err error) {
			value = v
			replied <- err
		})
	}
	for errands := f.errands; ; {
		select {
		case errands <- run:
			errands = nil
		case err := <-replied:
			return value, err
		case <-f.exiting.Done():
			return none, errNotRunning
		case <-ctx.Done():
			return none, fmt.Errorf("the broker did not answer in time: %w", ctx.Err())
		}
	}
}

// request sends msg to the broker, and decodes JetStream's reply into result, which may be nil.
func (f *feed) request(ctx context.Context, msg nats.Msg, result any) error {
	reply, err := onPump(ctx, f, func(p *pump, reply func(*nats.Msg, error)) {
		if !p.link.conn.IsConnected() { // the client would save it up, and send it when nobody expects that
			reply(nil, disconnected(p.link.conn))
		} else if _, err := p.link.ask(msg, reply); err != nil {
			reply(nil, err)
		}
	})
	if err == nil {
		err = decodeReply(reply, result)
	}
	if err != nil {
		return fmt.Errorf("asking %s: %w", msg.Subject, err)
	}
	return nil
}

// api makes a request of JetStream's API.
func (f *feed) api(ctx context.Context, subject string, body, result any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return f.request(ctx, nats.Msg{Subject: subject, Data: data}, result)
}

// apiSubject returns the subject that has the given tokens after the API's prefix.
func (f *feed) apiSubject(tokens ...string) string {
	prefix := jetstream.DefaultAPIPrefix
	switch opts := f.js.Options(); {
	case opts.Domain != "":
		prefix = "$JS." + opts.Domain + ".API."
	case opts.APIPrefix != "":
		prefix = strings.TrimSuffix(opts.APIPrefix, ".") + "."
	}
	return prefix + strings.Join(tokens, ".")
}

func decodeReply(reply *nats.Msg, result any) error {
	var failure struct {
		Error *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(reply.Data, &failure); {
	case err != nil:
		return err
	case failure.Error != nil:
		return failure.Error
	case result == nil:
		return nil
	}
	return json.Unmarshal(reply.Data, result)
}

// inParallel calls do for each number from first to before end, some at a time, and returns the lowest one's error.
func inParallel(first, end int, do func(n int) error) error {
	errs, turns := make([]error, end), make(chan struct{}, 16)
	var calls sync.WaitGroup
	for n := first; n < end; n++ {
		turns <- struct{}{}
		calls.Go(func() {
			errs[n] = do(n)
			<-turns
		})
	}
	calls.Wait()
	return cmp.Or(errs...)
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
