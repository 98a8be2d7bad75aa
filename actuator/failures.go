package actuator

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/outcome"
)

// failures are a member's recent errors, and its attempts since the last success. Every kind shows
// them and is judged by them in the same way, however often or seldom it runs.
type failures struct{ outcome.Report }

type errorView struct {
	Message string    `json:"message"`
	Count   uint64    `json:"count"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Key     string    `json:"key,omitempty"` // of the latest
}

// errorsView is the part of a member's JSON that has its recent errors.
type errorsView struct {
	RecentErrorCount int                  `json:"recentErrorCount"` // which needs no token
	RecentErrors     private[[]errorView] `json:"recentErrors,omitzero"`
}

func (f failures) view() errorsView {
	return errorsView{len(f.Errors), private[[]errorView]{read: func() []errorView {
		views := make([]errorView, len(f.Errors))
		for i, e := range f.Errors {
			views[i] = errorView{e.Text, e.Count, e.First.UTC(), e.Last.UTC(), e.Key}
		}
		return views
	}}}
}

// quoted puts an error's text on one short line, and shows where it ends.
func quoted(text string) string {
	const runesKept = 300
	return "“" + clipped(strings.Join(strings.Fields(text), " "), runesKept) + "”"
}

// cause quotes the commonest error since the given time. It is empty if there has been none.
func (f failures) cause(since time.Time) string {
	if text := cmp.Or(f.Commonest(since).Text, f.Streak.Error); text != "" {
		return "The commonest error is " + quoted(text) + "."
	}
	return ""
}

// explain makes a finding from a message about the recent window.
func (f failures) explain(kind, message string, window time.Duration) finding {
	return finding{Kind: kind, Message: message}.because(f.cause(time.Now().Add(-window - sampleEvery)))
}

// streak finds a member that has stopped succeeding. one and many name its attempts.
func (f failures) streak(one, many string) finding {
	s := f.Streak
	if !s.IsProblem() {
		return finding{}
	}
	message := fmt.Sprintf("The last %d %s have failed, the first of them %s.", s.Failures, many, ago(s.Since))
	if s.Lost {
		message = fmt.Sprintf("Work was lost, and no %s has succeeded since. The first failure was %s.", one, ago(s.Since))
	}
	return finding{Kind: "failing", Message: message, occurrence: s}.because(f.cause(s.Since))
}

// failing finds a member whose recent window was bad, which message then says, or that has stopped succeeding.
func (f failures) failing(message string, window time.Duration, one, many string) finding {
	streak := f.streak(one, many)
	if message == "" {
		return streak
	}
	found := f.explain("failing", message, window)
	found.occurrence = streak.occurrence // so that it is not logged again when the window has passed
	return found
}
