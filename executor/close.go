package executor

import "context"

// Close drains the pool and waits until it has terminated. It ends [UntilDrain]
// contexts and refuses outside work with [ErrShutdown]. Until the pool is idle
// it still accepts follow-up work: what its running tasks submit, or those of
// another pool in its registry.
//
// If ctx ends while tasks are left, Close calls [Pool.ShutdownNow], which runs
// the Dropped hooks however long they take, and returns a [*DrainError]. Every
// caller waits, and every caller that is waiting at a hard stop gets the
// error. Called from one of the pool's own tasks, Close only returns an error.
func (p *Pool) Close(ctx context.Context) error {
	pools := []*Pool{p}
	if err := refuseOwnTask(p.family, pools); err != nil {
		return err
	}
	return closeAll(ctx, context.Background(), pools)
}

// closeAll waits for tasks until ctx ends, and then for Dropped hooks until
// grace does.
func closeAll(ctx, grace context.Context, pools []*Pool) error {
	reported := make(map[*Pool]bool) // by whoever stopped it before this call
	lockAll(pools)
	for _, p := range pools {
		reported[p] = p.lost != nil
		p.closing = true
		p.trace()
		p.wakeBlocked()
	}
	unlockAll(pools)
	for _, p := range pools {
		p.beginDrain()
	}

	timedOut := settle(ctx, pools, (*Pool).quiet, func(p *Pool) { p.advance(Shutdown) }) != nil
	if !timedOut {
		for _, p := range pools {
			p.tryTerminate()
		}
		for _, p := range pools {
			timedOut = await(ctx, p.terminated) != nil || timedOut
		}
	}

	failure := &DrainError{cause: ErrStopped}
	if timedOut {
		failure.cause = ctx.Err()
		stopAll(grace, pools)
	}
	for _, p := range pools {
		p.take.Lock()
		switch {
		case p.lost != nil && !reported[p]:
			failure.Pools = append(failure.Pools, *p.lost)
		case !p.quiet():
			failure.Pools = append(failure.Pools, Undrained{Pool: p.name, Running: p.runningNames(false)})
		}
		p.take.Unlock()
	}
	if len(failure.Pools) == 0 {
		return nil
	}
	return failure
}

// stopAll stops all the pools before it runs any hook, and runs their hooks
// side by side.
func stopAll(grace context.Context, pools []*Pool) {
	var queues [][]entry
	for _, p := range pools {
		queues = append(queues, p.halt())
	}
	told := make(chan struct{}, len(pools))
	for i, p := range pools {
		go func() {
			defer func() { told <- struct{}{} }()
			p.tellStopped(queues[i])
		}()
	}
	for range pools {
		_ = await(grace, told) // the hooks carry on
	}
}

// trace sends all submissions down the slow path, which finds their origin. It
// needs both locks.
func (p *Pool) trace() {
	p.stopping.Store(true)
	p.credit = 0
}

// quiet reports whether the pool has no task. It needs take.
func (p *Pool) quiet() bool { return p.busy == 0 && p.guests.Len() == 0 && p.queue.len() == 0 }

// notify wakes those in settle, if they may have what they wait for. Whatever
// ends or starts a task calls it. It needs take.
func (p *Pool) notify() {
	if p.watch != nil && (p.quiet() || p.flush.active && p.released()) {
		close(p.watch)
		p.watch = nil
	}
}

// settle waits until done holds for all the pools at one instant, and calls
// then on each before that instant is over. Looking at one pool at a time would
// miss a task that hops between them.
func settle(ctx context.Context, pools []*Pool, done func(*Pool) bool, then func(*Pool)) error {
	for {
		var watch chan struct{}
		lockAll(pools)
		for _, p := range pools {
			if !done(p) {
				if p.watch == nil {
					p.watch = make(chan struct{})
				}
				watch = p.watch
				break
			}
		}
		if watch == nil {
			for _, p := range pools {
				then(p)
			}
		}
		unlockAll(pools)

		if watch == nil {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		select {
		case <-watch:
		case <-ctx.Done():
		}
	}
}

func lockAll(pools []*Pool) {
	for _, p := range pools {
		p.lock()
	}
}

func unlockAll(pools []*Pool) {
	for _, p := range pools {
		p.unlock()
	}
}
