package outcome

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	mostKeys   = 2048
	listedKeys = 10

	// A key such as an order's id may never come again, and so never succeed. One whose only task has failed
	// for good is forgotten after this long.
	singleUseMemory = 24 * time.Hour
)

// A KeyStreak is the streak of one key.
type KeyStreak struct {
	Key string
	Streak

	last      time.Time
	ended     bool // the latest failure was its task's last
	manyTasks bool // a task has failed after another had ended
}

func (k *KeyStreak) isProblem(now time.Time) bool {
	return k.IsProblem() && (k.manyTasks || !k.ended || now.Sub(k.last) < singleUseMemory)
}

// keyStreaks are those of the keys whose latest attempt has failed.
type keyStreaks map[string]*KeyStreak

func (all *keyStreaks) add(key string, f Failure, text string, now time.Time) {
	k := (*all)[key]
	if k == nil {
		all.makeRoom(now)
		k = &KeyStreak{Key: strings.Clone(key)}
		(*all)[k.Key] = k
	}
	k.add(f, text, now)
	k.last, k.manyTasks, k.ended = now, k.manyTasks || k.ended, !f.Retried
}

// makeRoom halves a full table. It keeps problems before other keys, and otherwise the latest.
func (all *keyStreaks) makeRoom(now time.Time) {
	if *all == nil {
		*all = keyStreaks{}
	}
	if len(*all) < mostKeys {
		return
	}
	rank := func(k *KeyStreak) int {
		if k.isProblem(now) {
			return 1
		}
		return 0
	}
	worthLeastFirst := func(a, b *KeyStreak) int { return cmp.Or(rank(a)-rank(b), a.last.Compare(b.last)) }
	for _, k := range slices.SortedFunc(maps.Values(*all), worthLeastFirst)[:mostKeys/2] {
		delete(*all, k.Key)
	}
}

func (all *keyStreaks) problems(now time.Time) (first []KeyStreak, count int) {
	for _, k := range *all {
		if !k.isProblem(now) {
			continue
		}
		count++
		at, _ := slices.BinarySearchFunc(first, *k, func(a, b KeyStreak) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Key, b.Key)) })
		if at < listedKeys {
			first = slices.Insert(first[:min(len(first), listedKeys-1)], at, *k)
		}
	}
	return first, count
}
