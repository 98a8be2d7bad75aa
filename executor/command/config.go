package command

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/threadpool/threadpool/internal/setting"
)

// Config is a command's policy. Zero values take Hystrix's defaults.
type Config struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Group names the dependency that the command calls. Empty means the
	// command's name.
	Group string

	// Pool names the pool that the command runs on under [Thread]. Commands
	// with the same Pool share it. Empty means Group.
	Pool string

	// Isolation says where calls run and what limits them.
	Isolation Isolation

	// MaxConcurrent is how many calls may run at once under [Semaphore], and
	// has no effect under [Thread]. 0 means 10.
	MaxConcurrent int

	// Timeout bounds a call, with its wait in the pool's queue but without its
	// fallback. 0 means one second.
	Timeout time.Duration

	// FallbackMaxConcurrent is how many fallbacks may run at once. A call that
	// finds no room returns its own error. 0 means 10.
	FallbackMaxConcurrent int

	// Breaker says when the command stops calling its dependency.
	Breaker BreakerConfig
}

// BreakerConfig tunes a command's circuit breaker. It opens when the last
// Window has seen MinRequests calls or more, and ErrorPercent of them or more
// were errors. That is judged at every outcome. Two sorts of call are left out
// unless the dependency shows other signs of trouble:
//
//   - One that its caller's deadline has ended counts only if no call in the Window has
//     succeeded, or if it had nine tenths of the timeout. One that arrives expired never counts.
//   - One that found no room counts only if no call has succeeded since, and the calls that
//     have failed in a row, or that hang, are at least as many as those still running.
//
// A call that times out after spending over half of that time in the pool's queue counts in either case.
//
// The first call after SleepWindow is the probe. If it succeeds the breaker closes,
// with an empty window. If it fails, runs out of time, its caller's included, or finds
// no room while calls hang, the breaker opens again. After any other outcome, the next call is
// the probe. Calls that were admitted before a change of state do not count after it.
type BreakerConfig struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// MinRequests is the fewest calls that the breaker judges by. 0 means 20.
	MinRequests int

	// ErrorPercent is from 1 to 100. 0 means 50.
	ErrorPercent int

	// Window is how long an outcome counts. It rolls in ten steps. 0 means ten
	// seconds.
	Window time.Duration

	// SleepWindow is how long the breaker stays open before it admits a probe.
	// 0 means five seconds.
	SleepWindow time.Duration

	// ForceOpen refuses every call with [ErrOpen]. It beats ForceClosed.
	ForceOpen bool

	// ForceClosed keeps the breaker closed whatever the outcomes.
	ForceClosed bool
}

// settings is a valid Config with all that follows from it.
type settings struct {
	Config          // effective values
	declared Config // as the user gave them

	// Made once, so that a refusal allocates nothing.
	errTimeout, errFull, errFallbacksFull error
}

func newSettings(name string, declared Config) (*settings, error) {
	effective, problems := resolve(name, declared)
	if err := problems.Err(); err != nil {
		return nil, commandError(name, err)
	}
	s := &settings{Config: effective, declared: declared}
	s.errTimeout = commandError(name, fmt.Errorf("%w after %v", ErrTimeout, s.Timeout))
	s.errFull = commandError(name, semaphoreFullError(s.MaxConcurrent))
	s.errFallbacksFull = fmt.Errorf("command %q skipped its fallback: FallbackMaxConcurrent is %d, and that many are running",
		name, s.FallbackMaxConcurrent)
	return s, nil
}

func (c Config) withDefaults(name string) Config {
	c.Group = cmp.Or(c.Group, name)
	c.Pool = cmp.Or(c.Pool, c.Group)
	c.MaxConcurrent = cmp.Or(c.MaxConcurrent, 10)
	c.Timeout = cmp.Or(c.Timeout, time.Second)
	c.FallbackMaxConcurrent = cmp.Or(c.FallbackMaxConcurrent, 10)
	b := &c.Breaker
	b.MinRequests = cmp.Or(b.MinRequests, 20)
	b.ErrorPercent = cmp.Or(b.ErrorPercent, 50)
	b.Window = cmp.Or(b.Window, 10*time.Second)
	b.SleepWindow = cmp.Or(b.SleepWindow, 5*time.Second)
	return c
}

// resolve fills in the defaults of a declared Config, and lists what is wrong with it.
func resolve(name string, c Config) (_ Config, found setting.Problems) {
	check := func(ok bool, field string, value any, rule string) {
		if !ok {
			found.Add("{"+field+"} is %v: it must be %s", value, rule)
		}
	}
	positive := func(ok bool, field string, value, byDefault any) {
		check(ok, field, value, fmt.Sprintf("positive, or 0 for %v", byDefault))
	}
	b, d := c.Breaker, Config{}.withDefaults("")

	check(c.Group == "" || validKey(c.Group), "Group", fmt.Sprintf("%q", c.Group), keyRule+", or empty for the command's name")
	check(c.Pool == "" || validKey(c.Pool), "Pool", fmt.Sprintf("%q", c.Pool), keyRule+", or empty for Group")
	check(c.Isolation.valid(), "Isolation", int(c.Isolation), "Thread or Semaphore")
	positive(c.MaxConcurrent >= 0, "MaxConcurrent", c.MaxConcurrent, d.MaxConcurrent)
	positive(c.Timeout >= 0, "Timeout", c.Timeout, d.Timeout)
	positive(c.FallbackMaxConcurrent >= 0, "FallbackMaxConcurrent", c.FallbackMaxConcurrent, d.FallbackMaxConcurrent)
	positive(b.MinRequests >= 0, "Breaker.MinRequests", b.MinRequests, d.Breaker.MinRequests)
	check(b.ErrorPercent >= 0 && b.ErrorPercent <= 100, "Breaker.ErrorPercent", b.ErrorPercent,
		fmt.Sprintf("from 1 to 100, or 0 for %d", d.Breaker.ErrorPercent))
	positive(b.Window >= 0, "Breaker.Window", b.Window, d.Breaker.Window)
	positive(b.SleepWindow >= 0, "Breaker.SleepWindow", b.SleepWindow, d.Breaker.SleepWindow)
	return c.withDefaults(name), found
}

const keyRule = "valid UTF-8 and not blank"

func validKey(key string) bool { return strings.TrimSpace(key) != "" && utf8.ValidString(key) }
