package executor

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/setting"
)

// declared returns the settings as they were given, without the defaults.
func (p *Pool) declared() Config {
	p.lock()
	defer p.unlock()
	return p.cfg.declared
}

// settingsTable has a row for each field of Config. The aliases are the names
// that Java and Spring use.
var settingsTable = &setting.Table[Config]{
	Section: "executors",
	Noun:    "pool",
	Resolve: resolve,
	Warn:    warn,
	Hints:   hints,
	Rows: []setting.Row[Config]{
		setting.Live("CorePoolSize", setting.Count, func(c *Config) *int { return &c.CorePoolSize },
			"core-size", "core-pool-size", "pool.core-size"),
		setting.Live("MaxPoolSize", setting.Count, func(c *Config) *int { return &c.MaxPoolSize },
			"max-size", "max-pool-size", "maximum-size", "maximum-pool-size", "pool.max-size"),
		setting.Live("QueueCapacity", capacitySyntax, func(c *Config) *int { return &c.QueueCapacity },
			"queue-capacity", "queue-size", "pool.queue-capacity"),
		setting.Live("KeepAlive", setting.Duration, func(c *Config) *time.Duration { return &c.KeepAlive },
			"keep-alive", "keep-alive-time", "pool.keep-alive"),
		setting.Live("AllowCoreTimeout", setting.Boolean, func(c *Config) *bool { return &c.AllowCoreTimeout },
			"allow-core-timeout", "allow-core-thread-timeout", "pool.allow-core-thread-timeout"),
		setting.Live("Rejection", setting.Choice[Policy](policyNames[:]), func(c *Config) *Policy { return &c.Rejection },
			"rejection", "rejection-policy"),
		setting.Live("MaxQueueWait", setting.Duration, func(c *Config) *time.Duration { return &c.MaxQueueWait },
			"max-queue-wait"),
		setting.Live("TaskTimeout", setting.Duration, func(c *Config) *time.Duration { return &c.TaskTimeout },
			"task-timeout"),
		setting.Live("KeyQueueCapacity", setting.Count, func(c *Config) *int { return &c.KeyQueueCapacity },
			"key-queue-capacity"),
		setting.Live("ThreadNameFormat", setting.Text, func(c *Config) *string { return &c.ThreadNameFormat },
			"thread-name-format", "name-format").WithAlias("thread-name-prefix", formatWithPrefix),
		setting.Live("StuckAfter", setting.Positive(setting.Duration), func(c *Config) *time.Duration { return &c.StuckAfter },
			"stuck-after"),
		setting.Live("DisableTiming", setting.Boolean, func(c *Config) *bool { return &c.DisableTiming },
			"disable-timing"),
		setting.Live("GrowFirst", setting.Boolean, func(c *Config) *bool { return &c.GrowFirst },
			"grow-first"),
		setting.Live("Adaptive", setting.Boolean, func(c *Config) *bool { return &c.Adaptive },
			"adaptive"),
	},
}

// formatWithPrefix returns the name format that puts a worker's number after prefix.
func formatWithPrefix(prefix string) string { return strings.ReplaceAll(prefix, "%", "%%") + "%d" }

// capacitySyntax is a count, or the word unbounded. It refuses the text -1,
// which is Unbounded here but direct hand-off in Hystrix's and Spring's files.
var capacitySyntax = setting.Syntax[int]{
	Form: setting.Form{Type: setting.TypeNumber, Words: []string{"unbounded"}},
	Parse: func(text string) (int, error) {
		if strings.EqualFold(text, "unbounded") {
			return Unbounded, nil
		}
		n, err := setting.Count.Parse(text)
		if err != nil {
			return 0, fmt.Errorf("%w (write 0 for direct hand-off, or unbounded for no limit)", err)
		}
		return n, nil
	},
	Format: func(n int) string {
		if n == Unbounded {
			return "unbounded"
		}
		return strconv.Itoa(n)
	},
}
