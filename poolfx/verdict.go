package poolfx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
)

// A stopReport records what the pools did around each stop hook. A pool cannot
// see that a task found its database closed, so the report judges by timing and
// by counts whether the order of the hooks may have cost work.
type stopReport struct {
	mu    sync.Mutex // fx may abandon a hook that is still running
	began sample
	hooks []*hookRecord // in the order in which they stopped
}

// A hookRecord is one stop hook, with the flush before it.
type hookRecord struct {
	name  string
	flush flushResult
	after sample // zero until the hook has returned

	stoppedProducer bool // the flush gave way, and after this hook no more work arrived
}

func (r *stopReport) hookBegan(name string, flush flushResult) *hookRecord {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := &hookRecord{name: name, flush: flush}
	if !flush.closed {
		r.hooks = append(r.hooks, h)
	}
	return h
}

func (r *stopReport) hookEnded(h *hookRecord, after sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h.after = after
}

// warn logs what may have been lost without any task saying so.
func (r *stopReport) warn(log *zap.Logger, final sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var hooks []string
	for _, h := range r.hooks {
		if h.name != unseenHooks && slices.ContainsFunc(final.since(h.flush.end), func(t tally) bool { return t.ran > 0 }) {
			hooks = append(hooks, h.name)
		}
	}
	if len(hooks) > 0 {
		log.Warn("tasks ran during or after a stop hook, and may have found something closed: "+
			"append the hooks of whatever brings work in to poolfx.Intake", zap.String("hooks", strings.Join(hooks, ", ")))
	}
	for _, t := range final.since(r.began) {
		if t.shed > 0 {
			log.Warn("a pool's own policy dropped accepted tasks during the stop", zap.String("pool", t.name()), zap.Uint64("dropped", t.shed))
		}
	}
}

// verdict returns an error if a hook ran too early, or nil. It gives the counts
// as they are in the end, for the first such hook.
func (r *stopReport) verdict(final sample, dependsOn bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.hooks {
		if h.flush.left == nil || h.stoppedProducer && !dependsOn {
			continue
		}
		later := final.since(h.flush.end)
		if !dependsOn || slices.ContainsFunc(later, tally.mostlyFailed) {
			return newEarlyHookError(h, later)
		}
	}
	return r.failuresAfterHook(final)
}

// failuresAfterHook returns an error if a pool's tasks began to fail once some
// hook had run, with work still to come. It blames the hook that leaves the most
// failures after it and, of equals, the latest.
func (r *stopReport) failuresAfterHook(final sample) (err error) {
	const fewest = 5 // with no minimum, ordinary failures among the last few tasks would fail a sound stop
	most := uint64(fewest)
	for _, h := range r.hooks {
		if h.after.pools == nil || final.arrived() == h.after.arrived() && !h.flush.leftWork() {
			continue
		}
		untilHook := h.flush.end.comparableTo(final)
		// A slow hook may close its resource at its beginning or at its end.
		for _, t := range slices.Concat(final.since(h.after), final.since(h.flush.end)) {
			before := untilHook.pools[t.pool]
			usuallyFail := before.Ran > 0 && before.Failed*2 >= before.Ran
			if t.failed >= most && t.mostlyFailed() && !usuallyFail {
				most = t.failed
				err = fmt.Errorf("poolfx: after the stop hook %s, %v, against %d of %d before it; %s", h.name, t, before.Failed, before.Ran, drainAdvice)
			}
		}
	}
	return err
}

// leftWork reports whether tasks that the flush had marked were still to run
// after it, as they are behind loops that hold every worker.
func (f flushResult) leftWork() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.end.pools)), func(p access.Progress) bool { return p.Marked > 0 })
}

// A tally is what one pool did between two samples.
type tally struct {
	pool              string
	ran, failed, shed uint64
}

func (s sample) since(earlier sample) (tallies []tally) {
	earlier = earlier.comparableTo(s)
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		now, then := s.pools[name], earlier.pools[name]
		tallies = append(tallies, tally{name, now.Ran - then.Ran, now.Failed - then.Failed, now.Shed - then.Shed})
	}
	return tallies
}

func (t tally) mostlyFailed() bool { return t.failed*2 > t.ran }

func (t tally) String() string {
	return fmt.Sprintf("%d of %d tasks of executor %q failed", t.failed, t.ran, t.name())
}

// name is for messages.
func (t tally) name() string {
	if t.pool == access.RemovedPools {
		return "(removed)"
	}
	return t.pool
}

// An earlyHookError says that a hook ran before the flush had finished.
type earlyHookError struct {
	message string
	left    *executor.DrainError
}

func newEarlyHookError(h *hookRecord, later []tally) error {
	left, _ := errors.AsType[*executor.DrainError](h.flush.left)
	var b strings.Builder
	fmt.Fprintf(&b, "poolfx: the stop hook %s ran before accepted tasks had finished (%v)", h.name, left.Unwrap())
	for i, p := range left.Pools {
		left.Pools[i].Queued = 0 // by now they have run, or closing has reported them
		if len(p.Running) > 0 {
			fmt.Fprintf(&b, "; executor %q was busy on %s", p.Pool, strings.Join(p.Running[:min(len(p.Running), 10)], ", "))
		}
	}
	for _, t := range later {
		if t.ran > 0 {
			fmt.Fprintf(&b, "; from then on %v", t)
		}
	}
	return &earlyHookError{b.String() + "; " + drainAdvice, left}
}

func (e *earlyHookError) Error() string { return e.message }
func (e *earlyHookError) Unwrap() error { return e.left }

// A producerWatch finds out whether the hook that a flush gave way to (see
// outlook.overloaded) has stopped the producer. It lasts for the next flush.
type producerWatch struct {
	hook  *hookRecord
	began time.Time
	quiet sample // if work arrives after this sample, the producer has not stopped
}

// gaveWayLast reports whether the latest flush gave way.
func (r *stopReport) gaveWayLast() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.hooks) > 0 && r.hooks[len(r.hooks)-1].flush.gaveWay > 0
}

// watchProducer returns nil unless the latest flush gave way.
func (r *stopReport) watchProducer(now sample) *producerWatch {
	if !r.gaveWayLast() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return &producerWatch{hook: r.hooks[len(r.hooks)-1], began: now.at, quiet: now}
}

// add allows for the last requests of a producer that was cancelled but not
// waited for.
func (w *producerWatch) add(s sample) {
	if w != nil && s.at.Sub(w.began) <= w.hook.flush.gaveWay/2 {
		w.quiet = s
	}
}

// judgeProducer ends a watch. If the hook closed the database instead, tasks fail
// fast and the flush is over before the producer could show itself. So the watch
// goes on for as long as it took to see the producer the first time.
func (d *drain) judgeProducer(ctx context.Context, w *producerWatch, cutoff time.Time) {
	select {
	case <-time.After(min(time.Until(w.quiet.at.Add(w.hook.flush.gaveWay)), time.Until(cutoff))):
	case <-ctx.Done():
	}
	stopped := d.sample().arrived() == w.quiet.arrived()
	d.report.mu.Lock()
	defer d.report.mu.Unlock()
	w.hook.stoppedProducer = stopped
}
