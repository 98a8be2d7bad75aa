package actuator

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/seam"
)

// blockedAfter keeps a failure that a quick retry cures from being a finding.
const blockedAfter = 5 * time.Second

// A feedState is a feed as it is now, with its answers within a window.
type feedState struct {
	seam.FeedStats
	recent answers
	window time.Duration
}

// findings returns what is wrong with the feed, the most telling first. It is meant to be down unless the app is running.
func (s feedState) findings(appIsRunning bool) findings {
	found, failed := findings{}, failures{s.Outcomes}
	if s.Down != nil && appIsRunning {
		found.put(finding{Kind: "down", Message: "The feed is down."}.because("The reason is " + quoted(s.Down.Error()) + "."))
	}
	if s.Paused {
		found.add("paused", fmt.Sprintf("The feed is paused for the whole fleet, with a backlog of %d.", s.Backlog))
	}
	if s.Stalled {
		found.put(finding{
			Kind: "stalled", Advice: "Try what the handler calls, or a higher MaxAckPending.",
			Message: fmt.Sprintf("The broker holds back a backlog of %d, since %d messages are not yet acked and MaxAckPending is %d.", s.Backlog, s.Pending, s.MaxAckPending),
		}.because(failed.cause(time.Time{})))
	}
	found.put(s.blocked())
	if s.WaitingForBreaker > 0 {
		found.put(failed.explain("waiting", count(s.WaitingForBreaker, "message waits", "messages wait")+" in this process for a breaker to close.", s.window))
	}
	found.put(failed.failing(s.failing(), s.window, "delivery", "deliveries"))
	if s.DeadLetters > 0 {
		found.put(finding{
			Kind: "dead-letters", Advice: "Mend the cause, and replay them.", occurrence: s.DeadLetters,
			Message: fmt.Sprintf("The fleet has given up on %s.", count(s.DeadLetters, "message", "messages")),
		})
	}
	if s.CountError != nil && s.Down == nil {
		found.put(finding{Kind: "unknown", Message: "The dead letters cannot be counted, so there may be some.", occurrence: s.CountError.Error()}.
			because("The reason is " + quoted(s.CountError.Error()) + "."))
	}
	return found
}

func (s feedState) blocked() finding {
	blocked := slices.DeleteFunc(slices.Clone(s.Blocked), func(b seam.BlockedPartition) bool { return time.Since(b.Since) < blockedAfter })
	if len(blocked) == 0 {
		return finding{}
	}
	first := slices.MinFunc(blocked, func(a, b seam.BlockedPartition) int { return a.Since.Compare(b.Since) })
	f := finding{Kind: "blocked", Message: fmt.Sprintf("%d of %d partitions blocked. Partition %d has waited for message %d since %s.",
		len(blocked), s.Partitions, first.Partition, first.Sequence, ago(first.Since))}
	if first.Error == "" {
		f.Message += " That has failed only in other processes."
		return f
	}
	return f.because("It fails with " + quoted(first.Error) + ".")
}

func (s feedState) failing() string {
	failed := s.recent.Retried + s.recent.Poisoned + s.recent.Exhausted
	if all := failed + s.recent.Acked; mostly(failed, all) {
		return fmt.Sprintf("%d of %d deliveries (%s) failed in the last %v.", failed, all, percent(failed, all), s.window)
	}
	return ""
}

func (f *watchedFeed) logFindings(due func(finding) bool) {
	for _, found := range f.read().Diagnosis {
		if due(found) {
			f.h.log.Warn(feedHeadlines[found.Kind], zap.String("feed", f.Name()), zap.String("diagnosis", found.withCause()))
		}
	}
}

var feedHeadlines = map[string]string{
	"down":         "feed is down",
	"paused":       "feed is paused",
	"stalled":      "feed is stalled",
	"blocked":      "feed has a blocked partition",
	"waiting":      "feed waits for a breaker",
	"failing":      "feed's messages are failing",
	"dead-letters": "feed has dead letters",
	"unknown":      "feed's dead letters cannot be counted",
}
