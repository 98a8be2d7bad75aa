package actuator

import (
	"fmt"
	"slices"

	"github.com/threadpool/threadpool/internal/outcome"
)

const (
	keysShown    = 5
	keyRunesKept = 64
)

// A keyView is users' data, such as a customer's address.
type keyView struct {
	Key     string `json:"key"`
	Waiting int    `json:"waiting"` // behind its first task
}

func (p *watchedPool) longestKeys() (views []keyView) {
	for _, load := range p.Pool.Seam().LongestKeys(keysShown) {
		views = append(views, keyView{clipped(load.Key, keyRunesKept), load.Waiting})
	}
	return views
}

// failingKeys finds keys that have stopped succeeding, which a busy pool's other keys would hide. It
// describes the one with the most tasks waiting, or else the one that has failed for longest.
func (r *reading) failingKeys() finding {
	if r.failures.FailingKeys == 0 {
		return finding{}
	}
	worst, waiting := r.failures.Keys[0], 0
	for _, line := range r.lines {
		if i := slices.IndexFunc(r.failures.Keys, func(k outcome.KeyStreak) bool { return k.Key == line.Key }); i >= 0 {
			worst, waiting = r.failures.Keys[i], line.Waiting
			break
		}
	}
	message := "One key is failing. It has"
	if r.failures.FailingKeys > 1 {
		message = fmt.Sprintf("%d keys are failing. One of them has", r.failures.FailingKeys)
	}
	message += fmt.Sprintf(" had no success in %s, the first %s", count(worst.Failures, "attempt", "attempts"), ago(worst.Since))
	if waiting > 0 {
		message += fmt.Sprintf(", and %s behind it", count(waiting, "task waits", "tasks wait"))
	}
	return finding{Kind: "failing-key", Message: message + ".", occurrence: [2]int{r.failures.FailingKeys, worst.Failures}}.
		because(fmt.Sprintf("Key “%s” fails with %s.", clipped(worst.Key, keyRunesKept), quoted(worst.Error)))
}

func clipped(text string, runesKept int) string {
	runes := 0
	for i := range text {
		if runes++; runes > runesKept {
			return text[:i] + "…"
		}
	}
	return text
}
