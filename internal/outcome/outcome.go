// Package outcome keeps what someone on call needs to know of a thing's failures: what the errors were, and
// whether it has succeeded since. Each pool, command, batcher, job and feed has a Log.
package outcome

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Failure is one attempt that failed.
type Failure struct {
	Err error
	Key string // may be empty

	Retried bool // its work gets another attempt
	Lost    bool // its work is gone, and nobody was told
	Excused bool // it is listed, but is no sign of a problem: the fault is the caller's, or another Log judges it
}

// A Streak is the attempts that have failed since the last success.
type Streak struct {
	Failures int
	Since    time.Time // the first of them
	Lost     bool      // one of them lost work
	Error    string    // the latest one's
}

// problemStreak is how many failures in a row make a problem.
const problemStreak = 3

// IsProblem reports whether the streak needs someone's attention.
func (s Streak) IsProblem() bool { return s.Failures >= problemStreak || s.Lost }

func (s *Streak) add(f Failure, text string, now time.Time) {
	if s.Failures++; s.Failures == 1 {
		s.Since = now
	}
	s.Lost, s.Error = s.Lost || f.Lost, text
}

// A Log is safe for concurrent use. The zero value is empty.
type Log struct {
	// A success reads only these, unless there is something for it to end.
	hasStreak, hasKeys atomic.Bool

	mu     sync.Mutex
	errors recentErrors
	streak Streak // out of date unless hasStreak
	keys   keyStreaks
}

// WantsSuccesses reports whether Succeeded could have anything to do.
func (l *Log) WantsSuccesses() bool { return l.hasStreak.Load() || l.hasKeys.Load() }

// Succeeded ends the streak, and that of the key, which may be empty.
func (l *Log) Succeeded(key string) {
	if l.hasStreak.Load() {
		l.hasStreak.Store(false)
	}
	if key != "" && l.hasKeys.Load() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(l.keys, cut(key, longestKey)); len(l.keys) == 0 {
			l.keys = nil
			l.hasKeys.Store(false)
		}
	}
}

// Failed records a failure. It calls the error's methods, which are user code: hold no lock, or see [Plain].
func (l *Log) Failed(f Failure) {
	text, refusal := describe(f.Err)
	key, now := cut(f.Key, longestKey), time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	text = l.errors.add(text, key, refusal, f.Excused, now)
	if f.Excused {
		return
	}
	if !l.hasStreak.Load() {
		l.streak = Streak{}
		l.hasStreak.Store(true)
	}
	if l.streak.add(f, text, now); key != "" {
		l.keys.add(key, f, text, now)
		l.hasKeys.Store(true)
	}
}

// Lost records that the latest failure has turned out to lose work, even if other work has succeeded since.
func (l *Log) Lost() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hasStreak.Load() && len(l.errors) > 0 {
		l.streak = Streak{Failures: 1, Since: l.errors[0].Last, Error: l.errors[0].Text}
		l.hasStreak.Store(true)
	}
	l.streak.Lost = true
}

// A Report is a snapshot of a Log. Its texts and keys are users' data, cut to a bounded length.
type Report struct {
	Errors []Error // the latest first, but refusals by a breaker after all others
	Streak Streak

	FailingKeys int         // how many keys have a streak that is a problem
	Keys        []KeyStreak // the first few of those, the longest failing first
}

// Report allocates nothing for a Log that has had no failure.
func (l *Log) Report() (r Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.Errors = l.errors.list(); l.hasStreak.Load() {
		r.Streak = l.streak
	}
	r.Keys, r.FailingKeys = l.keys.problems(time.Now())
	return r
}

// Commonest returns the error that has come most often, of those that have come since the given time. It is
// a refusal or an excused one only if there is no other, and zero if nothing has come.
func (r Report) Commonest(since time.Time) (most Error) {
	for _, e := range r.Errors {
		if !e.Last.Before(since) && (most.Count == 0 || e.weight() > most.weight() || e.weight() == most.weight() && e.Count > most.Count) {
			most = e
		}
	}
	return most
}
