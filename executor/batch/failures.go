package batch

import "github.com/threadpool/threadpool/internal/outcome"

// listed is a batcher as the catalog has it, with what the actuator needs and users do not.
type listed[T any] struct{ *Batcher[T] }

// Outcomes returns the errors of the batcher's flushes.
func (l listed[T]) Outcomes() outcome.Report { return l.outcomes.Report() }

// Attempted implements [seam.BatchWork].
func (t *batch[T]) Attempted(err error) {
	switch log := &t.batcher.outcomes; {
	case err != nil:
		log.Failed(outcome.Failure{Err: err})
	case t.begun.Load(): // or it was empty, and flush was not called
		log.Succeeded("")
	}
}

// Unwritten implements [seam.BatchWork].
func (t *batch[T]) Unwritten() int { return len(t.seal()) - t.halving.countWritten() }

// noteLossLocked is for a batch that has ended. An item is not lost if OnAbandon or its own caller knows of its failure.
func (t *batch[T]) noteLossLocked() {
	if t.err != nil && !t.saved && t.losesAny(func(c *claim[T]) bool { return c.ReadsResult }) {
		t.batcher.outcomes.Lost()
	}
}
