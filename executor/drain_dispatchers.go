// Dispatchers
//
// A dispatcher is a goroutine that empties a channel into a pool. As a waiter it would go one task at a time, and its
// backlog would miss the cutoff. But when its own hook is stopping, a success shows that what its tasks
// need is open, and a flush will follow. So it is then trusted: its tasks are acknowledged, until
// any task fails. A hook may not wait for its dispatcher, so the flush after it lingers: until the
// waiters of that moment have their answers, and the hook's dispatchers have been quiet for U/20. A stop
// lingers for 3U in all.

package executor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/goid"
	"github.com/threadpool/threadpool/internal/seam"
)

// A submitter says whose dispatcher a goroutine may be.
type submitter struct {
	hook      seam.HookID // whose loop it runs, or whose OnStart started it; or anyHook, or 0
	isLoop    bool
	goroutine uint64 // 0 if it runs a task, or serves a connection
}

// anyHook is for a goroutine that a constructor started. Nothing tells which hook will stop it.
const anyHook = seam.LastHook + 1

// connectionServers start one goroutine for many requests. A success in one says nothing of the next.
var connectionServers = []string{"net/http.", "github.com/valyala/fasthttp."}

func (d *drain) submitterOf(own *activity) (s submitter) {
	if own != nil {
		own.tracker.mu.Lock()
		defer own.tracker.mu.Unlock()
		if own.isLoop {
			s.hook, s.isLoop = own.owner, true
		}
		return s
	}
	creator := goid.Creator()
	if slices.ContainsFunc(connectionServers, func(prefix string) bool { return strings.HasPrefix(creator.Function, prefix) }) {
		return s
	}
	if hook, ok := d.starters.Load(creator.Goroutine); ok {
		s.hook = hook.(seam.HookID)
	}
	s.goroutine = goid.Current()
	return s
}

// dispatchers is what an app's stop keeps to decide whom to trust, and how long to linger. appStop.mu guards it.
type dispatchers struct {
	waiters  map[*waiter]struct{}      // of all pools
	activeAt map[seam.HookID]time.Time // when its dispatchers last submitted, or got an answer
	lingered time.Duration

	// Of the hook that is stopping, or was last.
	hook       seam.HookID
	successes  map[trustKey]int // of submissions since it began, and since the latest failure
	lastResort time.Time        // when it has used half of its time; zero once it has returned
	trustUntil time.Time        // when the lingering after it ends; zero until it has returned
}

// A trustKey stands for the stopping hook's dispatchers or, with a goroutine, for that one alone.
type trustKey struct {
	pool      poolMember
	goroutine uint64
}

func (ds *dispatchers) beginHook(hook seam.HookID, cutoff time.Time) {
	ds.hook, ds.successes = hook, make(map[trustKey]int)
	ds.lastResort, ds.trustUntil = cutoff.Add(-time.Until(cutoff)/2), time.Time{}
}

func (ds *dispatchers) belongs(hook seam.HookID) bool {
	return hook == ds.hook || hook == anyHook && ds.hook != seam.IntakeHook
}

func (ds *dispatchers) keyOf(w *waiter) trustKey {
	if ds.belongs(w.from.hook) {
		return trustKey{pool: w.pool}
	}
	return trustKey{w.pool, w.from.goroutine}
}

func (s *appStop) beginHook(hook seam.HookID) {
	s.hookBegan.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatchers.beginHook(hook, s.cutoff)
}

// distrust is for a task that has failed, perhaps because a hook has closed what it needs.
func (s *appStop) distrust() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatchers.successes = make(map[trustKey]int)
}

// trusts calls acknowledge and reports true, or else records that w waits.
func (s *appStop) trusts(w *waiter, acknowledge func()) (trusted bool) {
	const successesOfAStranger = 5
	s.mu.Lock()
	defer s.mu.Unlock()
	ds, now := &s.dispatchers, time.Now()
	put(&ds.activeAt, w.from.hook, now)
	switch successes := ds.successes[ds.keyOf(w)]; {
	case ds.belongs(w.from.hook):
		inTime := ds.trustUntil.IsZero() || now.Before(ds.trustUntil) || w.from.isLoop // a flush waits for a loop anyway
		trusted = inTime && (successes > 0 || ds.hook == seam.IntakeHook)
	case w.from.goroutine != 0:
		// A dispatcher that some other goroutine started looks like any submitter. But a hook that
		// takes this long is likely to be waiting for one, whose backlog would otherwise be lost.
		trusted = !ds.lastResort.IsZero() && now.After(ds.lastResort) && successes >= successesOfAStranger
	}
	if trusted {
		acknowledge()
		return true
	}
	if ds.belongs(w.from.hook) || w.from.goroutine != 0 {
		w.successes = ds.successes
	}
	w.answered = make(chan struct{})
	w.released, w.release = context.WithCancelCause(context.Background())
	put(&ds.waiters, w, struct{}{})
	return false
}

func (s *appStop) answer(w *waiter, succeeded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ds := &s.dispatchers
	if succeeded && w.successes != nil {
		w.successes[ds.keyOf(w)]++ // nobody reads that map, if a failure or the next hook has replaced it
	}
	ds.activeAt[w.from.hook] = time.Now()
	delete(ds.waiters, w)
	close(w.answered)
}

// lingerAround calls flush, and again whenever it has had to linger, unless flush reports false.
func (s *appStop) lingerAround(ctx context.Context, flush func() bool) {
	ds, began := &s.dispatchers, time.Now()
	s.mu.Lock()
	inFlight := slices.Collect(maps.Keys(ds.waiters))
	ds.lastResort, ds.trustUntil = time.Time{}, began.Add(3*s.unit-ds.lingered)
	ctx, cancel := context.WithDeadline(ctx, ds.trustUntil)
	s.mu.Unlock()
	defer cancel()

	until := began
	for flush() && ctx.Err() == nil && s.lingerOnce(ctx, inFlight) {
		until = time.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ds.lingered += earlier(later(until, ds.lastActive()), ds.trustUntil).Sub(began)
	ds.trustUntil = began
}

// lingerOnce reports whether there was anything to wait for.
func (s *appStop) lingerOnce(ctx context.Context, inFlight []*waiter) bool {
	var awaited []*waiter
	s.mu.Lock()
	ds := &s.dispatchers
	for _, w := range inFlight {
		if _, waiting := ds.waiters[w]; waiting {
			awaited = append(awaited, w)
		}
	}
	for w := range ds.waiters {
		if ds.belongs(w.from.hook) {
			awaited = append(awaited, w)
		}
	}
	quietIn := time.Until(ds.lastActive().Add(s.unit / 20))
	s.mu.Unlock()

	for _, w := range awaited {
		_ = awaitSignal(ctx, w.answered)
	}
	if len(awaited) == 0 && quietIn > 0 {
		select {
		case <-time.After(quietIn):
		case <-ctx.Done():
		}
	}
	return len(awaited) > 0 || quietIn > 0
}

// lastActive returns when a dispatcher of the latest hook last submitted, or got an answer.
func (ds *dispatchers) lastActive() time.Time {
	if ds.belongs(anyHook) {
		return later(ds.activeAt[ds.hook], ds.activeAt[anyHook])
	}
	return ds.activeAt[ds.hook]
}
