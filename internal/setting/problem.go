package setting

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A Problem is a rule that a Config breaks. It knows which fields take part, so
// that the configuration can point at their lines and use their keys.
type Problem struct {
	format string
	args   []any
}

// NewProblem is like fmt.Errorf, except that the format has each Go name, of a
// field or a constant, in braces:
//
//	NewProblem("{MaxPoolSize} is %d, below {CorePoolSize} %d", max, core)
func NewProblem(format string, args ...any) *Problem { return &Problem{format, args} }

var goName = regexp.MustCompile(`\{[\w.]+\}`)

// Error returns the message with its Go names.
func (p *Problem) Error() string { return p.spell(func(name string) string { return name }) }

// Involves reports whether the message names the key's field.
func (p *Problem) Involves(key *Key) bool { return strings.Contains(p.format, "{"+key.Field+"}") }

// StartsWith reports whether the message starts with the key's field.
func (p *Problem) StartsWith(key *Key) bool { return strings.HasPrefix(p.format, "{"+key.Field+"}") }

// InKeys returns the message for someone who edits the file: a field has the
// name of its key, and a constant such as DiscardOldest is discard-oldest.
func (p *Problem) InKeys(keys []*Key) string {
	return p.Naming(keys, func(key *Key) string { return key.Name })
}

// Naming is InKeys with other names for the fields.
func (p *Problem) Naming(keys []*Key, nameOf func(*Key) string) string {
	return p.spell(func(name string) string {
		for _, key := range keys {
			if key.Field == name {
				return nameOf(key)
			}
		}
		return strings.ToLower(innerCapital.ReplaceAllString(name, "-$0"))
	})
}

var innerCapital = regexp.MustCompile(`\B[A-Z]`)

func (p *Problem) spell(rename func(goName string) string) string {
	format := goName.ReplaceAllStringFunc(p.format, func(braced string) string { return rename(strings.Trim(braced, "{}")) })
	return fmt.Sprintf(format, p.args...)
}

// Problems are all the rules that one Config breaks.
type Problems []*Problem

// Add appends a [NewProblem].
func (ps *Problems) Add(format string, args ...any) { *ps = append(*ps, NewProblem(format, args...)) }

// Err joins the problems. It is nil if there are none.
func (ps Problems) Err() error {
	errs := make([]error, len(ps))
	for i, p := range ps {
		errs[i] = p
	}
	return errors.Join(errs...)
}
