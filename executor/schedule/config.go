package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule/internal/cron"
	"github.com/threadpool/threadpool/internal/setting"
)

// Config says when and where a job runs. Set exactly one of Cron, FixedRate and
// FixedDelay.
type Config struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Cron is an expression of six fields, as in Spring, or of five, as in crontab.
	Cron string

	// Zone is Cron's time zone: an IANA name such as "Europe/Paris", or an offset such as
	// "UTC+7", "GMT-03:30" or "+02:00", where plus is east. Empty means the local zone, and is
	// an error if the variable TZ names one that does not load. Other kinds of timing do not use it.
	// IANA's own "Etc/GMT+7" is seven hours west, which is "UTC-7".
	Zone string

	// FixedRate is the time from one run's due time to the next. It does not drift.
	FixedRate time.Duration

	// FixedDelay is the time from the end of one run to the start of the next.
	FixedDelay time.Duration

	// InitialDelay is the time to the first run from Start or, if the job is paused then, from
	// when it is resumed. A Cron or a fleet-wide rate first runs at the first of its own times
	// that is not before then.
	InitialDelay time.Duration

	// Timeout gives a run's context a deadline. It then ends with the cause
	// [executor.ErrTimeout]. 0 means no limit: the pool's TaskTimeout does not apply.
	Timeout time.Duration

	// Pool names the pool that the job runs on, which must exist. Empty means
	// "taskScheduler". If the registry has none of that name, one is created that
	// starts a worker for each run, so that no job delays another.
	Pool string

	// Paused stops the job's times from coming. They do not count as skipped. A time that
	// still waits for a worker is withdrawn, and a run in progress goes on.
	Paused bool

	// OncePerFleet runs each due time in at most one of the processes that share a
	// [Lock]. A FixedRate is then due at its multiples since the Unix epoch, so that
	// they all have the same times. For the same reason a Cron needs a Zone, and FixedDelay
	// cannot be used.
	OncePerFleet bool
}

// Next returns the first time of Cron that is later than after, in the zone of the job.
// It fails if c is invalid or has no Cron.
func (c Config) Next(after time.Time) (time.Time, error) {
	if c.Cron == "" {
		return time.Time{}, errors.New("schedule: Cron is empty: only a cron expression has times of its own")
	}
	s, problems := parse(c)
	if err := problems.Err(); err != nil {
		return time.Time{}, fmt.Errorf("schedule: %w", err)
	}
	return s.cron.Next(after, s.zone), nil
}

const defaultPoolName = "taskScheduler"

// defaultPool has no limit, since a job has one run at a time. It keeps no idle worker,
// since starting one costs little beside a run, and many jobs may run at one moment.
func defaultPool() executor.Config {
	return executor.Config{MaxPoolSize: math.MaxInt32, ThreadNameFormat: "scheduling-%d", StuckAfter: time.Hour}
}

// settings is a valid Config, as it was declared, with its texts parsed.
type settings struct {
	Config
	cron *cron.Expression // nil unless Cron is set
	zone *time.Location
}

func (c Config) withDefaults() Config {
	c.Pool = cmp.Or(c.Pool, defaultPoolName)
	return c
}

// sameTiming reports whether two Configs give the same times.
func (c Config) sameTiming(other Config) bool {
	return c.Cron == other.Cron && (c.Cron == "" || c.Zone == other.Zone) &&
		c.FixedRate == other.FixedRate && c.FixedDelay == other.FixedDelay && c.InitialDelay == other.InitialDelay
}

// resolve fills in the defaults of a declared Config, and lists what is wrong with it.
func resolve(_ string, c Config) (Config, setting.Problems) {
	_, found := parse(c)
	return c.withDefaults(), found
}

func parse(c Config) (_ *settings, found setting.Problems) {
	s := &settings{Config: c}
	if c.Cron != "" {
		var err error
		if s.cron, err = cron.Parse(c.Cron); err != nil {
			found.Add("{Cron} is %.80q: %v", c.Cron, err)
		}
	}
	s.zone = c.loadZone(&found)

	switch {
	case c.Cron == "" && c.FixedRate == 0 && c.FixedDelay == 0:
		found.Add("the job has no timing: set one of {Cron}, {FixedRate} and {FixedDelay}")
	case c.Cron != "" && (c.FixedRate != 0 || c.FixedDelay != 0), c.FixedRate != 0 && c.FixedDelay != 0:
		found.Add("the job has more than one timing: set only one of {Cron}, {FixedRate} and {FixedDelay}")
	case c.FixedRate < 0:
		found.Add("{FixedRate} is %v: it must be positive", c.FixedRate)
	case c.FixedDelay < 0:
		found.Add("{FixedDelay} is %v: it must be positive", c.FixedDelay)
	case c.FixedDelay > 0 && c.OncePerFleet:
		found.Add("{OncePerFleet} cannot be used with {FixedDelay}, whose times differ in each process: use a fixed rate or a cron expression")
	}
	if c.InitialDelay < 0 {
		found.Add("{InitialDelay} is %v: it must be 0 or more", c.InitialDelay)
	}
	if c.Timeout < 0 {
		found.Add("{Timeout} is %v: it must be positive, or 0 for no limit", c.Timeout)
	}
	return s, found
}
