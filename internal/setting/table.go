// Package setting describes each setting once, for all that reads, changes or
// shows it.
//
// A [Table] is declared beside each Config, with a [Row] for each field. The
// configuration file, the environment, the actuator's JSON and POST, and the
// dashboard's forms all iterate over the rows, and know no setting by name. A
// [Syntax] says how a row's value is written, a [Problem] is a rule that a
// Config breaks, and the [Ledger] records where each value came from.
package setting

import "strings"

// A Table describes the settings in a C.
type Table[C any] struct {
	// Section is the key that follows poolfx in the file, such as "executors".
	Section string

	// Noun is what the settings belong to, such as "pool". It is empty if an
	// app has only one C, which then has the empty name.
	Noun string

	Rows []Row[C]

	// Resolve returns the declared settings with their defaults filled in, and
	// the rules that they break. It builds nothing. It is nil if there are no
	// defaults, and no rules beyond each row's syntax.
	Resolve func(name string, declared C) (C, Problems)

	// Warn, unless it is nil, lists the valid settings that do nothing, or not what
	// they say. Each problem starts with the setting's field: "{KeepAlive} has no effect".
	Warn func(name string, declared C) Problems

	// Alternatives names fields of which only one may be other than zero. A source that
	// sets one of them clears the others.
	Alternatives []string

	// Hints answer the names that other libraries use, and this table does not accept.
	Hints []Hint

	// IgnoredOfPool names the fields of a pool's Config that do not apply to this
	// kind's work on that pool.
	IgnoredOfPool []string
}

// A Hint says what to write instead of an unknown key. It applies to a key that ends
// in one of Names, in any spelling, and the longest such name wins.
type Hint struct {
	Advice string
	Names  []string
}

// Instead returns the hint for some names.
func Instead(advice string, names ...string) Hint { return Hint{advice, names} }

// A Key is the part of a row that does not depend on the type of the Config.
type Key struct {
	Field   string   // in Go and in a Problem: "Breaker.ForceOpen"
	JSON    string   // in the actuator, where a dot nests an object: "breaker.forceOpen"
	Name    string   // in the file and the environment: "breaker.force-open"
	Aliases []string // other names that the file and the environment accept
	Live    bool     // it can change while the app runs
	Form

	// Convert has, for each alias whose value is written differently, the function
	// that rewrites it as a value of Name.
	Convert map[string]func(text string) string

	// Canonical parses a value and formats it again, so that equal values have
	// one spelling: 60s and PT1M are both 1m0s.
	Canonical func(text string) (string, error)
}

// A Row ties a key to a field of C.
type Row[C any] struct {
	*Key

	// Parse sets the field from text that a user wrote.
	Parse func(c *C, text string) error

	// SetInt sets the field of a [TypeNumber] row from a number that needs no
	// parsing. It means what it would in code, so -1 is an unbounded queue.
	SetInt func(c *C, n int) error

	// Copy sets the field to what it is in another C.
	Copy func(to *C, from C)

	// Get reads the field.
	Get func(c C) Value
}

// A Value is what one setting is in one Config.
type Value struct {
	*Key
	Text string // as a user would write it, or "default" for a zero that stands for one
	Data any    // for JSON: a number, a bool or Text; nil for such a zero
}

// Live returns the row of a setting that can change while the app runs. field
// is its name in Go, at returns its address, and name and aliases are its keys.
func Live[C, V any](field string, s Syntax[V], at func(*C) *V, name string, aliases ...string) Row[C] {
	row := Static(field, s, at, name, aliases...)
	row.Live = true
	return row
}

// Static is like [Live], for a setting that is read only at start.
func Static[C, V any](field string, s Syntax[V], at func(*C) *V, name string, aliases ...string) Row[C] {
	key := &Key{Field: field, JSON: jsonName(field), Name: name, Aliases: aliases, Form: s.Form, Convert: map[string]func(string) string{}}
	key.Canonical = func(text string) (string, error) {
		v, err := s.read(text)
		return s.Format(v), err
	}
	return Row[C]{
		Key: key,
		Parse: func(c *C, text string) (err error) {
			*at(c), err = s.read(text)
			return err
		},
		SetInt: func(c *C, n int) error {
			*at(c) = any(n).(V)
			return s.check(*at(c))
		},
		Copy: func(to *C, from C) { *at(to) = *at(&from) },
		Get: func(c C) Value {
			switch v := *at(&c); {
			case s.check(v) != nil:
				return Value{key, "default", nil}
			case s.Type == TypeNumber || s.Type == TypeBoolean || s.Type == TypeRate:
				return Value{key, s.Format(v), v}
			default:
				return Value{key, s.Format(v), s.Format(v)}
			}
		},
	}
}

// WithAlias adds an alias whose value convert rewrites as one of the row's own.
func (r Row[C]) WithAlias(alias string, convert func(text string) string) Row[C] {
	r.Aliases = append(r.Aliases, alias)
	r.Convert[alias] = convert
	return r
}

// jsonName turns Breaker.ForceOpen into breaker.forceOpen.
func jsonName(field string) string {
	parts := strings.Split(field, ".")
	for i, part := range parts {
		parts[i] = strings.ToLower(part[:1]) + part[1:]
	}
	return strings.Join(parts, ".")
}

// Keys returns the rows' keys.
func (t *Table[C]) Keys() (keys []*Key) {
	for _, row := range t.Rows {
		keys = append(keys, row.Key)
	}
	return keys
}

// Values returns each row's value in c.
func (t *Table[C]) Values(c C) (values []Value) {
	for _, row := range t.Rows {
		values = append(values, row.Get(c))
	}
	return values
}

// Warnings returns what Warn finds, if the table has one.
func (t *Table[C]) Warnings(name string, declared C) Problems {
	if t.Warn == nil {
		return nil
	}
	return t.Warn(name, declared)
}

// StaticChanges returns a problem for each setting that differs between two
// resolved Configs and is not live.
func (t *Table[C]) StaticChanges(from, to C) (found Problems) {
	for _, row := range t.Rows {
		if was, is := row.Get(from).Text, row.Get(to).Text; !row.Live && was != is {
			found.Add("{"+row.Field+"} cannot change from %q to %q while the %s is live: declare it anew and restart", was, is, t.Noun)
		}
	}
	return found
}
