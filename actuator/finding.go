package actuator

import (
	"fmt"
	"strings"
	"time"
)

// A finding is one thing that is wrong. JSON, the page and the log all show it.
type finding struct {
	Kind    string      `json:"kind"`
	Message string      `json:"message"` // anyone may read it, so it quotes no error or key
	Advice  string      `json:"advice,omitempty"`
	Tasks   []stuckTask `json:"tasks,omitempty"` // the oldest first

	MoreTasks int `json:"moreTasks,omitempty"` // those that Tasks leaves out

	NeedsToken bool `json:"needsToken,omitempty"` // there is a cause, and the message lacks it

	// cause is a sentence that may quote users' data. It follows the message in the log,
	// and for a request with the token.
	cause string

	// occurrence keeps a finding that lasts, with nothing new to say, from being logged each minute. Unless
	// it is nil, the finding is logged again only once it has changed. It is comparable.
	occurrence any
}

// because returns the finding with a cause, which may be empty.
func (f finding) because(cause string) finding {
	f.cause, f.NeedsToken = cause, cause != ""
	return f
}

func (f finding) withCause() string { return strings.TrimSpace(f.Message + " " + f.cause) }

func (f *finding) reveal() { f.Message, f.cause, f.NeedsToken = f.withCause(), "", false }

type findings []finding

// put appends a finding unless its message is empty, and reports whether it did.
func (all *findings) put(f finding) bool {
	if f.Message != "" {
		*all = append(*all, f)
	}
	return f.Message != ""
}

// add is put for a finding that has only a message.
func (all *findings) add(kind, message string) bool {
	return all.put(finding{Kind: kind, Message: message})
}

// listing cuts the findings' tasks down to the first n of each.
func (all findings) listing(n int) findings {
	for i, f := range all {
		if len(f.Tasks) > n {
			all[i].Tasks, all[i].MoreTasks = f.Tasks[:n], len(f.Tasks)-n
		}
	}
	return all
}

// fewestToJudge keeps a handful of unlucky tasks or calls from being a finding.
const fewestToJudge = 10

// mostly reports whether part is at least half of whole, and large enough to judge by.
func mostly(part, whole uint64) bool { return part >= fewestToJudge && part*2 >= whole }

func count[N int | uint64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func percent(part, whole uint64) string {
	if part*100 < whole {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(whole, part, 1)))
}

// ago says how long ago a time was, as in "1m5s ago".
func ago(t time.Time) string {
	return max(time.Since(t), time.Second).Round(time.Second).String() + " ago"
}

// rounded keeps three digits.
func rounded(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d >= 1000*unit && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}

// roundedSeconds is rounded for a number of seconds, which may be past what a Duration holds.
func roundedSeconds(seconds float64) time.Duration {
	return rounded(time.Duration(min(seconds, 9e9) * float64(time.Second)))
}
