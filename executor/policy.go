package executor

import (
	"fmt"
	"strings"
)

// A Policy says what a pool does with a task when its workers and queue are
// full. With fewer than MaxPoolSize + QueueCapacity tasks in flight, a task that
// could start is always accepted. Past that:
//
//	Policy         A future gets          Hooks           Stats counts it as
//	Abort          nothing: Submit fails  none            Rejected
//	CallerRuns     its result             before, after   Rejected
//	Discard        ErrDiscarded           Dropped         Rejected
//	DiscardOldest  its result             before, after   Accepted
//	  the evicted  ErrDiscarded           Dropped         Dropped
//	Block          its result             before, after   Accepted, or Rejected if ctx ends
//
// Once the pool is shut down, every policy returns [ErrShutdown].
type Policy int

const (
	// Abort returns [ErrSaturated].
	Abort Policy = iota

	// CallerRuns runs the task on the submitting goroutine, which slows the
	// submitter down. Hooks run as usual, and the drain waits for the task.
	CallerRuns

	// Discard drops the new task with [ErrDiscarded]. Execute returns nil.
	Discard

	// DiscardOldest drops the task that has been queued longest with
	// [ErrDiscarded], and accepts the new one. With [TaskOptions], it drops the oldest
	// of the lowest priority among the tasks that have never run and whose going makes
	// room. If there is none, or the new task's priority is lower still, it drops that.
	DiscardOldest

	// Block waits for room, for as long as the submitter's context allows.
	// Submitters get their turn oldest first.
	Block
)

var policyNames = [...]string{"abort", "caller-runs", "discard", "discard-oldest", "block"}

func (p Policy) valid() bool { return p >= 0 && int(p) < len(policyNames) }

// String returns the policy's name as configuration spells it: "caller-runs".
func (p Policy) String() string {
	if !p.valid() {
		return fmt.Sprintf("Policy(%d)", int(p))
	}
	return policyNames[p]
}

// MarshalText returns the same name as String.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a policy's name in any of its usual spellings:
// "caller-runs", "CALLER_RUNS", "CallerRuns" or Java's "CallerRunsPolicy".
func (p *Policy) UnmarshalText(text []byte) error {
	squeeze := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	want := strings.TrimSuffix(squeeze(strings.ToLower(string(text))), "policy")
	for i, name := range policyNames {
		if squeeze(name) == want {
			*p = Policy(i)
			return nil
		}
	}
	return fmt.Errorf("unknown rejection policy %q: use one of %s", text, strings.Join(policyNames[:], ", "))
}
