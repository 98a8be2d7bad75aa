package executor

import (
	"cmp"
	"container/list"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/threadpool/threadpool/internal/seam"
)

// A keyLine holds the tasks of one key that are not done, in the order accepted. The
// first has the key's turn. In a batcher's line several may have it at once.
type keyLine struct {
	first, last *optionTask
	nextTurn    *optionTask // the first that does not have the turn
	length      int
	width       int // how many have the turn at once

	evictable taskHeap // those that do not have the turn; empty unless the policy is DiscardOldest

	saveOrder *list.List // of *optionTask, or nil: see save

	// firstDropped is the number of the first task of this key that a stop dropped, or 0. Later
	// ones must be saved too, to keep the order.
	firstDropped     uint64
	backoffShortened bool // a stop has had to fit the backoffs of one of its tasks

	isIdle bool // it has no task, and is kept in the table in case its key comes again
}

// roomNeeded is how much room the pool must have for the line to take another task.
func (l *keyLine) roomNeeded() int { return (l.length-1)/seam.KeyShare + 1 }

// firstReady returns the first of the line's tasks that is in the queue, or nil.
func (l *keyLine) firstReady() *optionTask {
	for t := l.first; t != nil && t.hasTurn; t = t.next {
		if t.state == ready {
			return t
		}
	}
	return nil
}

// A keyTable holds the lines that have tasks, and some that are idle: a key usually comes again, and taking it
// out of the map and putting it back would be a tenth of a task's cost. takeMu guards it.
type keyTable struct {
	byKey map[string]*keyLine
	idle  int                   // how many of those lines are idle
	peak  int                   // the most keys since byKey was made
	long  map[*keyLine]struct{} // of byKey's, those with at least longLine tasks
	lanes map[*keyLine]struct{} // batchers' lines, which have no key
	spare []*keyLine            // empty, for new keys; so a task that is done must not use its line

	behind int // the tasks of byKey's lines that do not have the turn
}

const (
	longLine       = 16
	maxSpareLines  = 1024 // idle ones included
	longestIdleKey = 64
)

func (k *keyTable) find(key string) *keyLine {
	if key == "" {
		return nil
	}
	return k.byKey[key]
}

// join puts t at the end of line or, if that is nil, of a new one for its key.
func (k *keyTable) join(t *optionTask, line *keyLine) {
	if line == nil {
		line = k.newLine()
		*line = keyLine{width: 1, evictable: taskHeap{kind: byRank}}
		put(&k.byKey, strings.Clone(t.key), line) // t.key may be part of something large
		k.peak = max(k.peak, len(k.byKey))
	} else if line.isIdle {
		line.isIdle, line.backoffShortened = false, false
		k.idle--
	}
	if t.line, t.prev = line, line.last; t.prev != nil {
		t.prev.next = t
	} else {
		line.first = t
	}
	line.last = t
	line.length++
	t.joinSaveOrder()
	if t.hasTurn = line.length <= line.width; !t.hasTurn && line.nextTurn == nil {
		line.nextTurn = t
	}
	if !t.isBatch && line.length > 1 {
		k.behind++
	}

	switch {
	case t.isBatch:
		put(&k.lanes, line, struct{}{})
	case line.length == longLine:
		put(&k.long, line, struct{}{})
	}
}

// leave takes t out of its line, and returns the task that gets its turn, or nil.
func (k *keyTable) leave(t *optionTask) (next *optionTask) {
	line := t.line
	if line.evictable.remove(t); t.hasTurn {
		if next = line.nextTurn; next != nil {
			line.evictable.remove(next)
			next.hasTurn, line.nextTurn = true, next.next
		}
	} else if line.nextTurn == t {
		line.nextTurn = t.next
	}
	if t.prev != nil {
		t.prev.next = t.next
	} else {
		line.first = t.next
	}
	if t.next != nil {
		t.next.prev = t.prev
	} else {
		line.last = t.prev
	}
	t.prev, t.next = nil, nil
	if !t.isBatch && line.length > 1 {
		k.behind--
	}

	switch line.length--; {
	case line.length == longLine-1:
		delete(k.long, line)
	case line.length == 0 && t.isBatch:
		delete(k.lanes, line)
	}
	k.forgetIfUnused(t, line)
	return next
}

func (k *keyTable) newLine() *keyLine {
	last := len(k.spare) - 1
	if last < 0 {
		return new(keyLine)
	}
	line := k.spare[last]
	k.spare = k.spare[:last]
	return line
}

// forgetIfUnused takes the line that t has left, and does nothing if that is still needed. Otherwise it keeps
// the line as an idle one, if the key and the table are small. Once too many are idle, it forgets them all.
func (k *keyTable) forgetIfUnused(t *optionTask, line *keyLine) {
	switch {
	case line.length > 0 || t.isBatch || line.firstDropped != 0 || line.saveOrder != nil || line.isIdle:
	case len(t.key) > longestIdleKey || len(k.byKey) > 2*maxSpareLines:
		k.forget(t.key, line)
	case k.idle < maxSpareLines:
		line.isIdle, line.evictable.slots = true, nil
		k.idle++
		k.spare = slices.Delete(k.spare, min(len(k.spare), maxSpareLines-k.idle), len(k.spare))
	default:
		k.idle = 0
		k.forget(t.key, line)
		for key, line := range k.byKey {
			if line.isIdle {
				k.forget(key, line)
			}
		}
	}
	if k.peak > 2*maxSpareLines && len(k.byKey)-k.idle < k.peak/8 { // a map never shrinks by itself
		k.byKey, k.long, k.peak = maps.Collect(maps.All(k.byKey)), maps.Collect(maps.All(k.long)), len(k.byKey)
	}
}

func (k *keyTable) forget(key string, line *keyLine) {
	delete(k.byKey, key)
	if len(k.spare)+k.idle < maxSpareLines {
		k.spare = append(k.spare, line)
	}
}

// all yields the tasks of every line.
func (k *keyTable) all() iter.Seq[*optionTask] {
	return func(yield func(*optionTask) bool) {
		for _, lines := range []iter.Seq[*keyLine]{maps.Values(k.byKey), maps.Keys(k.lanes)} {
			for line := range lines {
				for t := line.first; t != nil; t = t.next {
					if !yield(t) {
						return
					}
				}
			}
		}
	}
}

// longest returns up to n keys that have tasks waiting behind their first, the
// longest first. So as not to stall a pool with very many keys, it looks at all the
// long lines but only at some of the short ones.
func (k *keyTable) longest(n int) (found []seam.KeyLoad) {
	const shortLinesToSee = 4096
	consider := func(line *keyLine) {
		if line.length < 2 {
			return
		}
		load := seam.KeyLoad{Key: line.first.key, Waiting: line.length - 1}
		at, _ := slices.BinarySearchFunc(found, load, func(a, b seam.KeyLoad) int {
			return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(a.Key, b.Key))
		})
		if at < n {
			found = slices.Insert(found[:min(len(found), n-1)], at, load)
		}
	}
	for line := range k.long {
		consider(line)
	}
	seen := 0
	for _, line := range k.byKey {
		if seen++; seen > shortLinesToSee {
			break
		}
		if line.length < longLine {
			consider(line)
		}
	}
	return found
}
