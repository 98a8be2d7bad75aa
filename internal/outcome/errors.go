package outcome

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/threadpool/threadpool/internal/mark"
)

const (
	mostErrors  = 10
	longestText = 1 << 10
	longestKey  = 256
)

// An Error stands for the failures that had one text.
type Error struct {
	Text        string
	Count       uint64
	First, Last time.Time
	Key         string // of the latest one; may be empty

	refusal bool // see mark.Refusal
	excused bool // the latest one was
}

// weight says how well the error explains a problem.
func (e Error) weight() int {
	switch {
	case e.excused:
		return 1
	case e.refusal:
		return 2
	}
	return 3
}

// recentErrors are the latest distinct ones, in the order of Report.Errors.
type recentErrors []Error

// add returns a copy of text that keeps nothing else in memory.
func (all *recentErrors) add(text, key string, refusal, excused bool, now time.Time) string {
	list := *all
	i := slices.IndexFunc(list, func(e Error) bool { return e.Text == text })
	if i < 0 {
		if text = strings.Clone(text); len(list) < mostErrors {
			list = append(list, Error{})
		} else if refusal && !list[len(list)-1].refusal {
			return text
		}
		*all, i = list, len(list)-1
		list[i] = Error{Text: text, First: now, refusal: refusal}
	}

	e := list[i]
	if e.Count, e.Last, e.excused = e.Count+1, now, excused; e.Key != key {
		e.Key = strings.Clone(key)
	}
	for ; i > 0 && (!e.refusal || list[i-1].refusal); i-- {
		list[i] = list[i-1]
	}
	list[i] = e
	return e.Text
}

func (all *recentErrors) list() []Error { return slices.Clone(*all) }

// Plain returns an error that a Log lists as it would err, and whose methods are not user code.
func Plain(err error) error {
	text, refusal := describe(err)
	if refusal {
		return mark.Refusal(errors.New(text))
	}
	return errors.New(text)
}

func describe(err error) (text string, refusal bool) {
	defer func() {
		if v := recover(); v != nil {
			text = fmt.Sprintf("an error of type %T, whose methods panic", err)
		}
	}()
	return cut(err.Error(), longestText), mark.IsRefusal(err)
}

// cut returns at most the first n bytes of text, and splits no character.
func cut(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for least := n - utf8.UTFMax; n > least && !utf8.RuneStart(text[n]); {
		n--
	}
	return text[:n]
}
