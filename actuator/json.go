package actuator

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// reply sends body as JSON. Its private parts are in it only if r has the token.
func reply[T any](w http.ResponseWriter, r *http.Request, status int, body T) {
	if hasToken(r) {
		body = revealed(body)
	}
	w.Header().Set("Content-Type", negotiate(r))
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

type failure struct {
	Status  int    `json:"status"`
	Error   string `json:"error"`
	Message string `json:"message"`
	Phrase  phrase `json:"phrase,omitempty"` // the message again, if it is about settings
}

func fail(w http.ResponseWriter, r *http.Request, status int, message string) {
	reply(w, r, status, failure{Status: status, Error: http.StatusText(status), Message: message})
}

// An object is a JSON object whose fields are decided at run time. Unlike a map,
// it keeps them in order.
type object []field

type field struct {
	name  string
	value any
}

// add appends a field. With a dot in its path, it goes in a nested object.
func (o *object) add(path string, value any) {
	name, rest, nested := strings.Cut(path, ".")
	if !nested {
		*o = append(*o, field{name, value})
		return
	}
	i := slices.IndexFunc(*o, func(f field) bool { return f.name == name })
	if i < 0 {
		i, *o = len(*o), append(*o, field{name, new(object)})
	}
	(*o)[i].value.(*object).add(rest, value)
}

func (o object) MarshalJSON() ([]byte, error) {
	fields := make([][]byte, len(o))
	for i, f := range o {
		value, err := json.Marshal(f.value)
		if err != nil {
			return nil, err
		}
		fields[i] = fmt.Appendf(nil, "%q:%s", f.name, value) // the names are our own, and plain
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(","))), nil
}

// outline lists the names: "timeout, breaker {window, forceOpen}".
func (o object) outline() string {
	names := make([]string, len(o))
	for i, f := range o {
		names[i] = f.name
		if inner, ok := f.value.(*object); ok {
			names[i] += " {" + inner.outline() + "}"
		}
	}
	return strings.Join(names, ", ")
}

// readObject reads a body that is one JSON object, and calls visit for each field
// until it fails. The value is nil, a bool, a string, a json.Number, or the
// json.Delim that opens an object or an array. The fields of an object come
// next, with paths such as "breaker.window". visit must refuse an array.
func readObject(r *http.Request, visit func(path string, value json.Token) error) error {
	var body json.RawMessage
	dec := json.NewDecoder(r.Body)
	switch err := dec.Decode(&body); {
	case err == io.EOF || err == nil && body[0] != '{':
		return errors.New("the body must be a JSON object")
	case err != nil:
		return fmt.Errorf("invalid JSON body: %w", err)
	}
	if _, end := dec.Token(); end != io.EOF {
		return errors.New("the body has more after its JSON object")
	}
	dec = json.NewDecoder(bytes.NewReader(body))
	dec.UseNumber()
	_, _ = dec.Token() // the opening brace
	return visitFields(dec, "", visit)
}

// visitFields reads the rest of an object from JSON that is known to be valid.
func visitFields(dec *json.Decoder, prefix string, visit func(string, json.Token) error) error {
	for dec.More() {
		name, _ := dec.Token()
		value, _ := dec.Token()
		path := fmt.Sprint(prefix, name)
		err := visit(path, value)
		if err == nil && value == json.Delim('{') {
			err = visitFields(dec, path+".", visit)
		}
		if err != nil {
			return err
		}
	}
	_, err := dec.Token() // the closing brace
	return err
}

// actionIn returns the JSON of one field of r's body, or "" if there is none, and whether that is the
// only field. The body can be read again.
func actionIn(r *http.Request, name string) (value string, alone bool) {
	body, _ := io.ReadAll(r.Body) // admitWrite has put it in memory
	r.Body = io.NopCloser(bytes.NewReader(body))
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields) // what is no object has no fields
	for field, given := range fields {
		if strings.EqualFold(field, name) {
			value = string(given)
		}
	}
	return value, len(fields) == 1
}

// wrongType refuses a value that readObject visited.
func wrongType(path, want string, value json.Token) error {
	got := fmt.Sprint(value)
	switch _, isString := value.(string); {
	case isString:
		got = "the string " + strconv.Quote(got)
	case value == json.Delim('{'):
		got = "an object"
	case value == json.Delim('['):
		got = "an array"
	}
	return phrase{"", path, fmt.Sprintf(" must be %s, not %s", want, got)}
}
