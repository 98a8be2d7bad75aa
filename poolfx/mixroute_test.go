package poolfx_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// This file makes the work of the mixed stress test: see mixstress_test.go.

// A parcel is work that takes a few hops through the pools, and is then written to the database.
type parcel struct {
	route []*hop
	bad   bool // any batch that it is in fails

	// Of its submitter, unless that is a task.
	outside    bool
	afterHooks bool // an ordinary stop hook had begun
	answer     error
	answered   atomic.Bool

	written atomic.Bool
	tooLate atomic.Bool // it found the database closed

	// How often the batcher has said yes to it, has not said no, and has written or saved it. A retry adds it again.
	batched, notRefused, flushed atomic.Int32
}

// A hop is one step of a parcel's route.
type hop struct {
	way   way
	pool  *mixPool
	opts  executor.TaskOptions
	saves bool // it has an OnAbandon
	takes time.Duration
	fault fault
	loses bool // it does not pass its context on

	patience time.Duration // its submitter's deadline, or 0
}

type way int

const (
	byExecute way = iota
	byExecuteWith
	bySubmit
	bySubmitWith
	byAdd // the last whose nil means "done" once stop hooks run
	byDo
	byGet
	byGetWith
	byCancel
	byForEach
	byInvokeAll
	byInvokeAny
	byCommand
	byQueue
	ways
)

var wayNames = [ways]string{
	"Execute", "ExecuteWith", "Submit", "SubmitWith", "Add", "Do", "Get", "GetWith", "Cancel",
	"ForEach", "InvokeAll", "InvokeAny", "command", "Queue",
}

type fault int

const (
	panics fault = iota
	exits
	fails
	failsOnce
	faults
)

var (
	errInjected = errors.New("injected")
	errDBClosed = errors.New("the database is closed")
)

func (h *hop) String() string {
	return fmt.Sprintf("%s on %s (takes %v, fault %d, key %q, delay %v, attempts %d, saves %t)",
		wayNames[h.way], h.pool.Name(), h.takes, h.fault, h.opts.Key, h.opts.Delay, h.opts.Retry.Attempts, h.saves)
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// newParcel draws a route. Pools whose workers all wait for each other deadlock, as the manual says. So unless
// the mix is tangled, a route never goes back to an earlier pool, and has only one key.
func (m *mix) newParcel(r *rand.Rand) *parcel {
	p := &parcel{bad: r.IntN(20) == 0}
	from, key := 0, pick(r, "", "a", "b", "c")
	for range 1 + r.IntN(3) {
		from += r.IntN(len(m.pools)-from) * r.IntN(2)
		if m.tangled {
			from, key = r.IntN(len(m.pools)), pick(r, "", "a", "b", "c")
		}
		h := &hop{
			patience: pick(r, 0, 0, 0, 0, 5*time.Millisecond, 25*time.Millisecond),
			way:      way(r.IntN(int(ways))), pool: m.pools[from], saves: r.IntN(2) == 0, loses: r.IntN(3) == 0,
			takes: pick(r, 0, 5*time.Millisecond, 10*time.Millisecond), fault: fault(r.IntN(12 * int(faults))),
			opts: executor.TaskOptions{
				Key: pick(r, key, key, ""), Priority: r.IntN(2), Delay: pick(r, 0, 0, 0, 3*time.Millisecond),
				Timeout: pick(r, 0, 0, 0, 7*time.Millisecond), MaxWait: pick(r, 0, 0, 0, 15*time.Millisecond),
				Retry: executor.Retry{Attempts: r.IntN(4), Backoff: pick(r, time.Millisecond, time.Millisecond, 20*time.Millisecond, time.Second)},
			},
		}
		if m.slow && r.IntN(40) == 0 {
			h.takes = time.Duration(r.IntN(8)) * time.Second
		}
		if h.saves && h.way <= bySubmitWith && r.IntN(8) == 0 {
			h.opts.Delay, h.opts.Key = time.Minute, "" // longer than a stop
		}
		if h.way == byCommand || h.way == byQueue {
			from = len(m.pools) - 1
		}
		if p.route = append(p.route, h); h.way == byAdd || h.way == byDo {
			break
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.parcels = append(m.parcels, p)
	return p
}

// A submission is one task that has been offered to a pool. The pool's hooks find it in the task's context.
type submission struct {
	*hop
	withOptions bool
	began       int64        // on the mix's counter, before it was offered
	accepted    atomic.Int64 // likewise, after the pool had said yes; or 0
	refusal     atomic.Pointer[error]
	cancelled   atomic.Bool

	attempts, succeeded, dropped, abandoned atomic.Int32
}

type submissionKey struct{}

// send takes a parcel along its route, from the given hop on.
func (m *mix) send(ctx context.Context, p *parcel, at int) error {
	if at == len(p.route) {
		return m.write(p)
	}
	h := p.route[at]
	if h.patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, h.patience)
		defer cancel()
	}
	if ctx = context.WithValue(ctx, submissionKey{}, nil); h.way == byAdd || h.way == byDo {
		return m.add(ctx, p, h.way == byDo)
	}

	var attempts atomic.Int32
	task := func(ctx context.Context) error {
		switch time.Sleep(h.takes); {
		case h.fault == panics:
			panic(errInjected)
		case h.fault == exits:
			runtime.Goexit()
		case h.fault == fails, h.fault == failsOnce && attempts.Add(1) == 1:
			return errInjected
		case ctx.Err() != nil:
			return ctx.Err()
		case h.loses:
			ctx = bg
		}
		return m.send(ctx, p, at+1)
	}
	value := func(ctx context.Context) (int, error) { return 0, task(ctx) }
	idle := func(context.Context) (int, error) { time.Sleep(time.Millisecond); return 0, nil }
	failing := func(context.Context) (int, error) { return 0, errInjected }

	var err error
	switch h.way {
	case byForEach:
		err = executor.ForEach(ctx, h.pool.Pool, slices.Values([]func(context.Context) (int, error){idle, value, idle}),
			func(ctx context.Context, fn func(context.Context) (int, error)) error { _, err := fn(ctx); return err })
	case byInvokeAll:
		var futures []*executor.Future[int]
		if futures, err = executor.InvokeAll(ctx, h.pool.Pool, idle, value); err == nil {
			_, err = futures[1].Get(ctx)
		}
		m.keep(futures...)
	case byInvokeAny:
		_, err = executor.InvokeAny(ctx, h.pool.Pool, failing, value)
	case byCommand:
		_, err = command.Execute(ctx, m.commands[h.opts.Priority], value, nil)
	case byQueue:
		m.keep(command.Queue(context.WithoutCancel(ctx), m.commands[h.opts.Priority], value, nil))
	default:
		err = m.submit(ctx, p, h, task)
	}
	return err
}

// submit is for the ways that make one task.
func (m *mix) submit(caller context.Context, p *parcel, h *hop, task executor.Task) (err error) {
	s := &submission{hop: h, began: m.counter.Add(1)}
	s.withOptions = h.way != byExecute && h.way != bySubmit && h.way != byGet
	m.mu.Lock()
	m.submissions = append(m.submissions, s)
	m.mu.Unlock()

	ctx, opts := context.WithValue(caller, submissionKey{}, s), h.opts
	if h.saves {
		opts.OnAbandon = func(ctx context.Context, _ error) error {
			s.abandoned.Add(1)
			if time.Sleep(time.Millisecond); h.opts.Priority == 1 {
				return m.add(ctx, p, false)
			}
			return m.write(p)
		}
	}
	counted := func(ctx context.Context) error {
		if s.attempts.Add(1); s.withOptions && opts.Key != "" {
			defer m.takeKey(s)()
		}
		err := task(ctx)
		if err == nil {
			s.succeeded.Add(1)
		}
		return err
	}
	value := func(ctx context.Context) (int, error) { return 0, counted(ctx) }

	var f *executor.Future[int]
	switch h.way {
	case byExecute:
		err = h.pool.Execute(ctx, counted)
	case byExecuteWith:
		err = h.pool.ExecuteWith(ctx, opts, counted)
	case bySubmit, byGet:
		f, err = executor.Submit(ctx, h.pool.Pool, value)
	default:
		f, err = executor.SubmitWith(ctx, h.pool.Pool, opts, value)
	}
	if err != nil {
		s.refusal.Store(new(err))
		return err
	}
	if s.accepted.Store(m.counter.Add(1)); f != nil {
		m.keep(f)
	}

	switch h.way {
	case byCancel:
		time.Sleep(h.takes / 2)
		s.cancelled.Store(true)
		f.Cancel()
		fallthrough
	case byGet, byGetWith:
		_, err = f.Get(caller)
	}
	return err
}

func (m *mix) add(ctx context.Context, p *parcel, waits bool) error {
	add := m.rows.Add
	if waits {
		add = m.rows.Do
	}
	p.notRefused.Add(1)
	err := add(ctx, p)
	switch gaveUp := ctx.Err() != nil && errors.Is(err, ctx.Err()); {
	case err == nil:
		p.batched.Add(1)
	case (gaveUp || !waits) && !errors.Is(err, executor.ErrUnconfirmed): // any other error of Do's is that of a batch, which is saved
		p.notRefused.Add(-1)
	}
	return err
}

// keep has the futures checked at the end.
func (m *mix) keep(futures ...*executor.Future[int]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.futures = append(m.futures, futures...)
}

func (m *mix) write(parcels ...*parcel) error {
	closed := m.dbClosed.Load()
	for _, p := range parcels {
		if closed {
			p.tooLate.Store(true)
		} else {
			p.written.Store(true)
		}
	}
	if closed {
		return errDBClosed
	}
	return nil
}

func (m *mix) flush(_ context.Context, rows []*parcel) error {
	time.Sleep(3 * time.Millisecond)
	if slices.ContainsFunc(rows, func(p *parcel) bool { return p.bad }) {
		return errInjected
	}
	return m.saveRows(bg, rows, nil)
}

func (m *mix) saveRows(_ context.Context, rows []*parcel, _ error) error {
	err := m.write(rows...)
	for _, p := range rows {
		if err == nil {
			p.flushed.Add(1)
		}
	}
	return err
}
