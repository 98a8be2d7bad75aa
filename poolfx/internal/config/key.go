package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A key is the name and syntax of one setting.
type key struct {
	name      string   // canonical
	field     string   // its name in Go, and so in validation errors
	spellings []string // the name and its aliases, folded
	traits    trait

	// canonical gives equal values one spelling: 60s and PT1M are both 1m0s.
	canonical func(string) (string, error)
}

type trait uint8

const (
	live    trait = 0
	restart trait = 1 << iota // read once, at start
	secret                    // its value is never shown
	many                      // takes a list
)

func (k *key) is(t trait) bool { return k.traits&t != 0 }

var placeholder = regexp.MustCompile(`\$\{.*\}`)

// read returns the canonical form of a value as the user wrote it.
func (k *key) read(written string) (string, error) {
	if placeholder.MatchString(written) {
		return "", errors.New("${...} is not expanded: set the value with a POOLFX_ environment variable")
	}
	return k.canonical(strings.TrimSpace(written))
}

// A binding ties a key to a field of C.
type binding[C any] struct {
	*key
	get  func(C) string
	set  func(c *C, canonical string)
	copy func(to *C, from C)
}

// bind makes a binding. names holds the canonical name and then the aliases,
// with spaces between them.
func bind[C, V any](names, field string, traits trait, s syntax[V], at func(*C) *V) binding[C] {
	k := &key{field: field, traits: traits, canonical: func(written string) (string, error) {
		v, err := s.parse(written)
		return s.format(v), err
	}}
	k.name, _, _ = strings.Cut(names, " ")
	for name := range strings.FieldsSeq(names) {
		k.spellings = append(k.spellings, fold(name))
	}
	return binding[C]{
		key:  k,
		get:  func(c C) string { return s.format(*at(&c)) },
		set:  func(c *C, canonical string) { *at(c), _ = s.parse(canonical) },
		copy: func(to *C, from C) { *at(to) = *at(&from) },
	}
}

func findKey(keys []*key, folded string) *key {
	for _, k := range keys {
		if slices.Contains(k.spellings, folded) {
			return k
		}
	}
	return nil
}

// fold drops case and separators, so that core-size, coreSize and CORE_SIZE
// are one word.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("-_./:[]\ufeff", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, s)
}
