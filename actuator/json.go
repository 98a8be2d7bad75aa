package actuator

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"
)

// Spring Boot Admin takes plain JSON for Boot 1's formats.
const springJSON = "application/vnd.spring-boot.actuator.v3+json"

func accepts(r *http.Request, mediaType string) bool {
	return strings.Contains(strings.Join(r.Header.Values("Accept"), ","), mediaType)
}

func reply[T any](w http.ResponseWriter, r *http.Request, status int, body T) {
	w.Header().Set("Content-Type", springJSON)
	if accepts(r, "application/json") && !accepts(r, springJSON) {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

type failure struct {
	Status  int    `json:"status"`
	Error   string `json:"error"`
	Message string `json:"message"`
}

func fail(w http.ResponseWriter, r *http.Request, status int, message string) {
	reply(w, r, status, failure{status, http.StatusText(status), message})
}

// decode reads a body that is one JSON object with no field that T lacks.
func decode[T any](r *http.Request) (T, error) {
	var body *T
	dec := json.NewDecoder(r.Body)
	dec.DisallowUnknownFields()
	err := dec.Decode(&body)
	wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isWrongType && wrongType.Field != "":
		err = fmt.Errorf("%s must be %s, not %s", wrongType.Field, describe(wrongType.Type), wrongType.Value)
	case isWrongType || err == io.EOF || err == nil && body == nil:
		err = errors.New("the body must be a JSON object")
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		err = fmt.Errorf("%s: the fields are %s", strings.TrimPrefix(err.Error(), "json: "), fieldsOf(reflect.TypeFor[T]()))
	case err != nil:
		err = fmt.Errorf("invalid JSON body: %w", err)
	default:
		if _, end := dec.Token(); end == io.EOF {
			return *body, nil
		}
		err = errors.New("the body has more after its JSON object")
	}
	return *new(T), err
}

func describe(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == reflect.TypeFor[duration]():
		return `a string such as "30s"`
	case t == reflect.TypeFor[int]():
		return "a whole number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Struct:
		return "an object"
	default:
		return "a string"
	}
}

func fieldsOf(t reflect.Type) string {
	var names []string
	for f := range t.Fields() {
		name := f.Tag.Get("json")
		if f.Type.Kind() == reflect.Struct {
			name += " {" + fieldsOf(f.Type) + "}"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// A duration is a setting, written as Go writes it: "1m30s". Measurements are
// numbers of seconds instead.
type duration time.Duration

func (d duration) String() string { return time.Duration(d).String() }

func (d duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`%q is not a duration: write one such as "500ms", "30s" or "5m"`, text)
	}
	*d = duration(parsed)
	return nil
}
