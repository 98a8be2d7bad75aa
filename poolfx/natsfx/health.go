package natsfx

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
)

// A faultKind is a part of the feed's dealings with the broker that can fail by itself.
type faultKind int

const (
	answerFault faultKind = iota
	checkFault
	pullFault
	linkFault
)

// faultLogs are the lines that mark the start and the end of each kind of fault.
var faultLogs = [...]struct{ began, ended string }{
	answerFault: {"could not answer the broker, so it may deliver messages again", "the broker confirms acks again"},
	checkFault:  {"the consumer cannot be checked or used; the feed keeps trying", "the consumer is in order again"},
	pullFault:   {"pull failed; the feed keeps trying", "pulling again"},
	linkFault:   {"the broker is silent; the feed keeps waiting", "the broker is heard again"},
}

var errSilent = fmt.Errorf("nothing has come from the broker for %v: the network is down, or very slow", requestTimeout)

// setFault records the latest result of one kind, and logs a change.
func (f *feed) setFault(kind faultKind, err error) {
	f.mu.Lock()
	before := f.faults[kind]
	f.faults[kind] = err
	f.mu.Unlock()
	switch {
	case err != nil && (before == nil || before.Error() != err.Error()):
		f.report(faultLogs[kind].began, zap.Error(err))
	case err == nil && before != nil:
		f.log.Info(faultLogs[kind].ended)
	}
}

// fault returns all that is wrong between the feed and the broker.
func (f *feed) fault() error {
	if !f.js.Conn().IsConnected() {
		return f.disconnected()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return errors.Join(f.faults[:]...)
}

// health asks nothing of the broker: the pump has.
func (f *feed) health(context.Context) error {
	switch {
	case !f.started.Load():
		return errors.New("not started")
	case !f.js.Conn().IsConnected():
		return f.disconnected()
	case f.ceasing.taken():
		return nil // readiness says that the app is stopping, which is no fault
	}
	if state := f.pool.Stats().State; state != executor.Running {
		return fmt.Errorf("pool %q is %v", f.cfg.Pool, state)
	}
	if f.poolIsStuck() {
		return fmt.Errorf("every worker of pool %q runs a handler whose context has ended", f.cfg.Pool)
	}
	return f.fault()
}

func (f *feed) disconnected() error {
	conn := f.js.Conn()
	return fmt.Errorf("cannot reach NATS at %v: the connection is %v", conn.Servers(), conn.Status())
}
