package actuator

import (
	"encoding/json"
	"reflect"
)

// Stacks, keys and error texts are users' data, which only a request with the token may see.
// Code that builds JSON never asks who is reading. It puts such data in a [private], or in a
// finding's cause, and both encode without it. [reply] alone checks the token, and then encodes
// a revealed copy of the body. So a value that reaches JSON by any other way stays hidden.

// A private is a part of a reply that needs the token. Tag its field omitzero.
type private[T any] struct {
	shown T        // what JSON gets: zero, or a text that stands in, until it is revealed
	read  func() T // called only for a request with the token; nil if there is nothing to reveal
}

// hidden makes a private of a value that is at hand.
func hidden[T any](value T) private[T] { return private[T]{read: func() T { return value }} }

func (p private[T]) MarshalJSON() ([]byte, error) { return json.Marshal(p.shown) }

func (p private[T]) IsZero() bool { return reflect.ValueOf(&p.shown).Elem().IsZero() }

// A revealer has more to show to a request with the token. reveal is called on a shallow copy,
// so it must not write through a pointer, a slice or a map.
type revealer interface{ reveal() }

func (p *private[T]) reveal() {
	if p.read != nil {
		p.shown = revealed(p.read())
	}
}

func (o *object) reveal() {
	fields := make(object, len(*o))
	for i, f := range *o {
		fields[i] = field{f.name, revealed(f.value)}
	}
	*o = fields
}

// revealed returns a copy of body with every revealer revealed. The body itself does not
// change, since a later request without the token may share parts of it.
func revealed[T any](body T) T {
	revealAt(reflect.ValueOf(&body).Elem())
	return body
}

// revealAt follows what encoding/json does, and copies what it points to before going there.
func revealAt(v reflect.Value) {
	if v.CanSet() { // which an embedded field with an unexported type is not, though its own fields are
		if v.IsZero() {
			return
		}
		if r, ok := v.Addr().Interface().(revealer); ok {
			r.reveal()
		}
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			revealAt(v.Field(i))
		}
	case !v.CanSet():
	case kind == reflect.Interface:
		v.Set(revealedCopy(v.Elem()))
	case kind == reflect.Pointer:
		v.Set(revealedCopy(v.Elem()).Addr())
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			revealAt(v.Index(i))
		}
	case kind == reflect.Map:
		entries := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(key, revealedCopy(value))
		}
		v.Set(entries)
	}
}

func revealedCopy(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	revealAt(copied)
	return copied
}
