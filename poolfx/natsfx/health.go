package natsfx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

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
	deadLetterFault
	connectionFault
)

// A faultKey has the partition 0 for a fault of the whole feed.
type faultKey struct {
	kind      faultKind
	partition int
}

// faultLogs are the lines that mark the start and the end of each kind of fault.
var faultLogs = [...]struct{ began, ended string }{
	answerFault:     {"could not answer the broker, so it may deliver messages again", "the broker confirms acks again"},
	checkFault:      {"the consumer cannot be checked or used; the feed keeps trying", "the consumer is in order again"},
	pullFault:       {"pull failed; the feed keeps trying", "pulling again"},
	linkFault:       {"the broker is silent; the feed keeps waiting", "the broker is heard again"},
	deadLetterFault: {"could not store a dead letter, so its message is not terminated; the feed keeps trying", "no dead letter is waiting to be stored"},
	connectionFault: {"the connection is down; the feed keeps waiting", "the connection is up again"},
}

var (
	errSilent  = fmt.Errorf("nothing has come from the broker for %v: the network is down, or very slow", requestTimeout)
	errBlocked = fmt.Errorf("the connection has been blocked for %v: the broker does not read from it", requestTimeout)
)

// setFault records the latest result of one kind, and logs a change.
func (f *feed) setFault(kind faultKind, partition int, err error) {
	k := faultKey{kind, partition}
	f.mu.Lock()
	before := f.faults[k]
	if err != nil {
		f.faults[k] = err
	} else {
		delete(f.faults, k)
	}
	f.mu.Unlock()
	switch {
	case err != nil && (before == nil || before.Error() != err.Error()):
		f.warnThrough(&f.faultGate, faultLogs[kind].began, zap.Error(err))
	case err == nil && before != nil:
		f.log.Info(faultLogs[kind].ended)
	}
}

// fault returns what is wrong between the feed and the broker: of each kind, the first partition's.
func (f *feed) fault() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.faults[faultKey{kind: connectionFault}]; err != nil {
		return err // it explains any other
	}
	if !f.exiting.taken() && time.Since(f.polledAt) >= requestTimeout {
		return errBlocked // nothing else holds up the pump
	}
	var first [len(faultLogs)]error
	for _, k := range slices.SortedFunc(maps.Keys(f.faults), func(a, b faultKey) int { return a.partition - b.partition }) {
		first[k.kind] = cmp.Or(first[k.kind], f.faults[k])
	}
	return errors.Join(first[:]...)
}

// health has only what the pump has found. Every method of the connection takes a lock, which
// the client holds while it waits for a broker that does not read.
func (f *feed) health(context.Context) error {
	switch {
	case !f.started.Load():
		return errors.New("not started")
	case f.ceasing.taken():
		return f.faultOf(connectionFault) // readiness says that the app is stopping, which is no fault
	}
	if state := f.pool.Stats().State; state != executor.Running {
		return fmt.Errorf("pool %q is %v", f.cfg.Pool, state)
	}
	if f.poolIsStuck() {
		return fmt.Errorf("every worker of pool %q runs a handler whose context has ended", f.cfg.Pool)
	}
	return f.fault()
}

// faultOf returns the whole feed's fault of one kind.
func (f *feed) faultOf(kind faultKind) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.faults[faultKey{kind: kind}]
}
