package setting

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Syntax reads and writes one sort of value.
type Syntax[V any] struct {
	Form

	// Parse accepts what Format returns. Its errors do not repeat the text,
	// which may be long or hold a secret.
	Parse  func(string) (V, error)
	Format func(V) string

	// Check, unless it is nil, refuses values that only code may give, because
	// there they stand for a default.
	Check func(V) error
}

// A Form says what a value looks like, whatever its type in Go.
type Form struct {
	Type   Type
	Words  []string // for TypeText, all that it can be, if that is limited; for TypeNumber, what may replace a number
	Secret bool     // it is never logged or shown
}

// A Type decides a value's type in JSON, and its field on the dashboard.
type Type string

// In JSON, all but the first three are strings.
const (
	TypeNumber   Type = "number" // an int in Go
	TypeBoolean  Type = "boolean"
	TypeRate     Type = "rate" // a float64 for each second; a user may write a unit too
	TypeDuration Type = "duration"
	TypeText     Type = "text"
	TypeList     Type = "list" // of texts, with commas between; the file may also have a YAML list
)

func (s Syntax[V]) read(text string) (V, error) {
	v, err := s.Parse(strings.TrimSpace(text))
	if err != nil {
		return v, err
	}
	return v, s.check(v)
}

func (s Syntax[V]) check(v V) error {
	if s.Check == nil {
		return nil
	}
	return s.Check(v)
}

// The usual syntaxes. Neither a Count nor a Duration can be negative.
var (
	Text     = TextWhere(func(string) error { return nil })
	Boolean  = Syntax[bool]{Form: Form{Type: TypeBoolean}, Parse: parseBool, Format: strconv.FormatBool}
	Count    = Syntax[int]{Form: Form{Type: TypeNumber}, Parse: parseCount, Format: strconv.Itoa}
	Percent  = Syntax[int]{Form: Form{Type: TypeNumber}, Parse: parsePercent, Format: strconv.Itoa, Check: checkPercent}
	Duration = Syntax[time.Duration]{Form: Form{Type: TypeDuration}, Parse: parseDuration, Format: time.Duration.String}
)

// TextWhere is the syntax of the texts that pass a rule.
func TextWhere(rule func(string) error) Syntax[string] {
	return Syntax[string]{
		Form:   Form{Type: TypeText},
		Parse:  func(text string) (string, error) { return text, rule(text) },
		Format: func(text string) string { return text },
	}
}

// Positive is s for a field whose zero stands for a default. Whoever writes 0
// in a file or a POST means zero, and would silently get something else.
func Positive[V int | time.Duration](s Syntax[V]) Syntax[V] {
	s.Check = func(v V) error {
		if v <= 0 {
			return errors.New("it must be more than 0, or left out")
		}
		return nil
	}
	return s
}

// Secret is s for a value that is never logged or shown.
func Secret[V any](s Syntax[V]) Syntax[V] {
	s.Secret = true
	return s
}

// Choice is the syntax of a type that has a few named values, and reads them
// itself. names are what its String method returns.
func Choice[V fmt.Stringer, P interface {
	*V
	encoding.TextUnmarshaler
}](names []string) Syntax[V] {
	last := len(names) - 1
	unknown := fmt.Errorf("use one of %s or %s", strings.Join(names[:last], ", "), names[last])
	parse := func(text string) (v V, _ error) {
		if P(&v).UnmarshalText([]byte(text)) != nil {
			return v, unknown
		}
		return v, nil
	}
	return Syntax[V]{Form: Form{Type: TypeText, Words: names}, Parse: parse, Format: V.String}
}

func parseBool(s string) (bool, error) {
	switch s = strings.ToLower(s); {
	case slices.Contains([]string{"true", "yes", "on", "1"}, s):
		return true, nil
	case slices.Contains([]string{"false", "no", "off", "0"}, s):
		return false, nil
	}
	return false, errors.New("it must be true or false")
}

var (
	number    = regexp.MustCompile(`^[+-]?\d+(_\d+)*(\.\d+)?([eE][+-]?\d+)?$`)
	octal     = regexp.MustCompile(`^\+?0\d`)
	thousands = regexp.MustCompile(`^\+?[1-9]\d{0,2}([., ]\d{3})+$`)

	errNotWhole = errors.New("it must be a whole number")
	errNegative = errors.New("it must not be negative")
)

// parseCount also accepts 5.0 and 1e+06, which is how templating tools print
// whole numbers.
func parseCount(s string) (int, error) {
	switch {
	case thousands.MatchString(s):
		return 0, errors.New("it must be a whole number with no thousands separator")
	case !number.MatchString(s):
		return 0, errNotWhole
	case octal.MatchString(s):
		return 0, errors.New("some YAML tools read a leading zero as octal: remove it")
	}
	n, _ := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), 64) // out of range, it is infinite
	switch {
	case n < 0:
		return 0, errNegative
	case n != math.Trunc(n):
		return 0, errNotWhole
	case n > math.MaxInt32:
		return 0, fmt.Errorf("it must be at most %d", math.MaxInt32)
	}
	return int(n), nil
}

var errNotPercent = errors.New("it must be a whole number from 1 to 100")

func parsePercent(s string) (int, error) {
	n, err := parseCount(strings.TrimSpace(strings.TrimSuffix(s, "%")))
	if err != nil {
		return 0, errNotPercent
	}
	return n, nil
}

func checkPercent(n int) error {
	if n < 1 || n > 100 {
		return errNotPercent
	}
	return nil
}
