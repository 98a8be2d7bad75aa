package batch

import (
	"slices"

	"github.com/threadpool/threadpool/internal/seam"
)

// A claim follows an item that someone may wait for: one from Do, from a feed's handler, or added during a stop.
// It gets the item's own result, and can take the item out again. The batcher's mu guards it.
type claim[T any] struct {
	seam.Claim
	batch *batch[T] // nil until the item is in one
	index int       // in its items
	haste seam.Haste
}

// claimLastLocked ties c to the item that has just been added.
func (t *batch[T]) claimLastLocked(c *claim[T]) {
	c.batch, c.index = t, len(t.items)-1
	t.claims = append(t.claims, c)
	switch b := t.batcher; {
	case b.filling != t:
	case b.shared:
		c.haste = seam.HurryIfOthersAreHeldUp
	default:
		c.haste = seam.HurryIfAllWait
	}
}

// withdraw takes an item out of its batch, and reports false if that has begun to be flushed or saved.
func (b *Batcher[T]) withdraw(c *claim[T]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := c.batch
	switch {
	case t == nil, c.IsWithdrawn():
		return true
	case t.sealed:
		return false
	}
	c.Withdraw()
	if t.withdrawn = append(t.withdrawn, c.index); 2*len(t.withdrawn) > len(t.items) {
		t.compactLocked()
	}
	if len(t.items) == 0 && b.filling != t { // or callers that time out would pile up batches behind a hung flush
		t.task.Cancel()
	}
	b.stats.Pending--
	b.wakeNextLocked()
	return true
}

// compactLocked removes the items that were withdrawn, and their claims.
func (t *batch[T]) compactLocked() {
	if len(t.withdrawn) == 0 {
		return
	}
	slices.Sort(t.withdrawn)
	kept, from := make([]T, 0, len(t.items)-len(t.withdrawn)), 0
	for _, gone := range t.withdrawn {
		kept, from = append(kept, t.items[from:gone]...), gone+1
	}
	t.items = append(kept, t.items[from:]...)
	t.claims = slices.DeleteFunc(t.claims, (*claim[T]).IsWithdrawn)
	for _, c := range t.claims {
		goneBefore, _ := slices.BinarySearch(t.withdrawn, c.index)
		c.index -= goneBefore
	}
	t.withdrawn = nil
}

// claimsOn returns the claims on a part of a sealed batch.
func (t *batch[T]) claimsOn(p part) []*claim[T] {
	find := func(index int) int {
		at, _ := slices.BinarySearchFunc(t.claims, index, func(c *claim[T], index int) int { return c.index - index })
		return at
	}
	return t.claims[find(p.from):find(p.to)]
}

// losesAcknowledged reports whether any item that is not written has a caller who was told that it would be.
func (t *batch[T]) losesAcknowledged() bool {
	return t.losesAny(func(c *claim[T]) bool { return c.Unacknowledged })
}

// losesAny reports whether any item is not written, apart from those whose claims are excepted.
func (t *batch[T]) losesAny(except func(*claim[T]) bool) bool {
	for _, p := range t.halving.unwritten(len(t.items)) {
		claims := t.claimsOn(p)
		if len(claims) < p.len() || slices.ContainsFunc(claims, func(c *claim[T]) bool { return !except(c) }) {
			return true
		}
	}
	return false
}
