package batch

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/threadpool/threadpool/internal/mark"
	"github.com/threadpool/threadpool/internal/seam"
)

// A batch that has failed for good may hold only one bad item. So its first half is flushed, and then its
// second, and any half that fails is halved in turn. With item 2 bad:
//
//	0-7 fails, 0-3 fails, 0-1, 2-3 fails, 2 fails, 3, 4-7
//
// That writes the items in order. Each flush is an attempt of the batch's one task, which so keeps its
// turn, and each has the pool's hooks, timeout and recovery from a panic.

// A part is a range of a batch's items.
type part struct{ from, to int }

func (p part) len() int { return p.to - p.from }

// A halving is the search for a batch's bad items. The zero value has not begun.
type halving struct {
	begun   bool
	todo    []part  // the last is flushed next
	written []part  // in order
	errs    []error // of each part that was given up
	inARow  int     // parts that have failed since the last that was written
	gaveUp  bool    // before every item had been tried
}

// halve puts the halves of p next.
func (h *halving) halve(p part) {
	middle := p.from + p.len()/2
	h.begun, h.todo = true, append(h.todo, part{middle, p.to}, part{p.from, middle})
}

// next returns the part to flush, of a batch of n items.
func (h *halving) next(n int) part {
	if !h.begun {
		return part{0, n}
	}
	return h.todo[len(h.todo)-1]
}

// record takes the result of flushing the next part, and returns the items whose result that is.
func (h *halving) record(err error, n int, giveUp bool) part {
	p := h.next(n)
	h.todo = h.todo[:len(h.todo)-1]
	if err == nil {
		h.written, h.inARow = append(h.written, p), 0
		return p
	}
	switch h.inARow++; {
	case giveUp:
		p.to, h.todo, h.gaveUp = n, nil, true
	case p.len() > 1:
		h.halve(p)
		return part{}
	}
	h.errs = append(h.errs, err)
	return p
}

// unwritten returns the parts of a batch of n items that the halving has not written, in order.
func (h *halving) unwritten(n int) (parts []part) {
	from := 0
	for _, p := range append(slices.Clip(h.written), part{n, n}) {
		if p.from > from {
			parts = append(parts, part{from, p.from})
		}
		from = p.to
	}
	return parts
}

func (h *halving) countWritten() (items int) {
	for _, p := range h.written {
		items += p.len()
	}
	return items
}

// err returns the error of a batch of n items, or nil if no part has failed. more are further reasons.
func (h *halving) err(n int, more ...error) error {
	if len(h.errs)+len(more) == 0 {
		return nil
	}
	return &itemsError{failed: n - h.countWritten(), of: n, errs: slices.Concat(h.errs, more)}
}

// Judge implements [seam.BatchWork].
func (t *batch[T]) Judge(err error, stopped bool) seam.Verdict {
	h, n, cfg := &t.halving, len(t.seal()), &t.batcher.cfg
	if n == 0 || err == nil && !h.begun {
		return seam.Verdict{}
	}
	_, askedToWait := mark.AskedWait(err)
	futile := stopped || askedToWait && !mark.IsPermanent(err)
	switch {
	case h.begun:
		// One bad item fails at most log₂(Size) flushes in a row. Twice that many is an outage.
		isOutage := h.inARow+1 >= 2*bits.Len(uint(cfg.Size-1))
		for _, c := range t.claimsOn(h.record(err, n, futile || isOutage)) {
			c.Settle(err)
		}
	case !futile && n > 1 && cfg.Retry.Attempts > 1:
		h.halve(part{0, n})
	}
	if len(h.todo) > 0 {
		return seam.Verdict{Again: true}
	}
	return seam.Verdict{Halved: h.begun, Err: h.err(n), ItemsToBlame: !h.gaveUp && len(h.written) > 0, AllTold: !t.losesAcknowledged()}
}

// An itemsError is that of a batch which was halved.
type itemsError struct {
	failed, of int
	errs       []error
}

func (e *itemsError) Unwrap() []error { return e.errs }

// Error quotes the first few errors that differ.
func (e *itemsError) Error() string {
	const quoted = 10
	var texts []string
	for _, err := range e.errs {
		text := err.Error()
		if slices.Contains(texts, text) {
			continue
		}
		if len(texts) == quoted {
			texts = append(texts, "and more")
			break
		}
		texts = append(texts, text)
	}
	return fmt.Sprintf("%d of %d items failed: %s", e.failed, e.of, strings.Join(texts, "; "))
}
