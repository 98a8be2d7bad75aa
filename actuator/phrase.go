package actuator

import (
	"errors"
	"strings"

	"github.com/threadpool/threadpool/internal/setting"
)

// A phrase is a message about settings, cut up so that the dashboard can call them what its form does.
// Every second item is a setting's name in JSON: ["", "maxPoolSize", " is 2, below ", "corePoolSize", " 5"].
type phrase []string

func (p phrase) Error() string { return strings.Join(p, "") }

// phraseOf returns nil if err names no setting.
func phraseOf(err error, keys []*setting.Key) phrase {
	if p, ok := errors.AsType[phrase](err); ok {
		return p
	}
	const mark = "\x00" // messages quote users' text, which escapes this
	text := err.Error()
	for _, problem := range problemsIn(err) {
		text = strings.Replace(text, problem.Error(), problem.Naming(keys, func(key *setting.Key) string { return mark + key.JSON + mark }), 1)
	}
	if !strings.Contains(text, mark) {
		return nil
	}
	return strings.Split(text, mark)
}

func problemsIn(err error) (all []*setting.Problem) {
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As does, but for every match
	case *setting.Problem:
		return []*setting.Problem{err}
	case interface{ Unwrap() error }:
		return problemsIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			all = append(all, problemsIn(inner)...)
		}
	}
	return all
}

// A notice is a warning about a member's settings, such as that one has no effect.
type notice struct {
	Message string `json:"message"`
	Phrase  phrase `json:"phrase"`
}

func (t tunable[C]) warnings(name string) (all []notice) {
	for _, problem := range t.table.Warnings(name, t.declared()) {
		all = append(all, notice{problem.Error(), phraseOf(problem, t.table.Keys())})
	}
	return all
}
