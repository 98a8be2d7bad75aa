package actuator

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/setting"
)

// change applies a POST to a member, and logs it. The line is a warning, so that
// an app with no logger of its own has the trail too.
func (h *Handler) change(r *http.Request, k *kind, m changeable) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	if err := checkExpected(r, m.values()); err != nil {
		return err
	}
	changes, err := m.change(r, m.Name(), h.app.Ledger)
	if err != nil {
		return err
	}
	h.monitor.onDrop(k, m, func() { h.app.Ledger.Forget(setting.Member{Section: m.section(), Name: m.Name()}) })
	fields := append([]zap.Field{zap.String(k.noun, m.Name())}, changes...)
	h.log.Warn(k.noun+" reconfigured through the actuator", append(fields, zap.String("client", r.RemoteAddr))...)
	return nil
}

var errChangedMeanwhile = errors.New("a setting has changed meanwhile")

// checkExpected keeps one operator from replacing another's change unseen. ?expect= may have
// a JSON object of the values that the client last saw, by path: {"breaker.forceOpen": false}.
func checkExpected(r *http.Request, values []setting.Value) error {
	var expected map[string]any
	if query := r.URL.Query(); query.Has("expect") && json.Unmarshal([]byte(query.Get("expect")), &expected) != nil {
		return errors.New(`expect must be a JSON object, such as {"corePoolSize": 8}`)
	}
	for path, want := range expected {
		i := slices.IndexFunc(values, func(v setting.Value) bool { return v.JSON == path })
		if i < 0 {
			return fmt.Errorf("expect has the unknown field %q", path)
		}
		var is any
		text, _ := json.Marshal(values[i].Data) // plain data
		if _ = json.Unmarshal(text, &is); !reflect.DeepEqual(is, want) {
			return fmt.Errorf("%w: %s is now %s", errChangedMeanwhile, path, text)
		}
	}
	return nil
}

// refuseChange answers a POST that has changed nothing.
func refuseChange(w http.ResponseWriter, r *http.Request, k *kind, err error) {
	status := http.StatusBadRequest
	if errors.Is(err, errChangedMeanwhile) {
		status = http.StatusConflict
	}
	reply(w, r, status, failure{status, http.StatusText(status), err.Error(), phraseOf(err, k.keys)})
}

// change applies the settings in r's body to the named member as one step, records
// their origin, and returns the fields that describe the change in the log.
func (t tunable[C]) change(r *http.Request, name string, ledger *setting.Ledger) (logged []zap.Field, err error) {
	wanted, named, err := t.readBody(r)
	if err != nil {
		return nil, err
	}
	_, cleared := t.table.Choice(wanted)
	for _, row := range cleared {
		named[row.Key] = row
	}
	// These are taken during the edit, because a reload may come just before or after it.
	var before, declared C
	var edit setting.Edit
	err = t.reconfigure(func(c *C) {
		for _, row := range named {
			row.Copy(c, wanted)
		}
		before, declared, edit = t.config(), *c, ledger.NextEdit()
	})
	if err != nil {
		return nil, err
	}

	by := setting.Origin{Source: "actuator", Detail: time.Now().UTC().Format(time.RFC3339)}
	after, _ := t.table.Resolve(name, declared)
	for _, row := range t.table.Rows {
		_, asked := named[row.Key]
		if asked {
			ledger.Set(setting.Member{Section: t.table.Section, Name: name}, row.Get(declared), by, edit)
		}
		// The max may follow the core size. Data is nil for a setting left at its default.
		if was, is := row.Get(before), row.Get(after); asked || is.Data != nil && was.Text != is.Text {
			logged = append(logged, zap.String(row.JSON, fmt.Sprintf("%v -> %v", was.Data, is.Data)))
		}
	}
	var warnings []string
	for _, problem := range t.table.Warnings(name, declared) {
		if slices.ContainsFunc(slices.Collect(maps.Keys(named)), problem.StartsWith) {
			warnings = append(warnings, problem.Error())
		}
	}
	if warnings != nil {
		logged = append(logged, zap.Strings("warnings", warnings))
	}
	return logged, nil
}

// readBody returns the rows that r's body names, and a C that has their values.
// A field that is null counts as left out.
func (t tunable[C]) readBody(r *http.Request) (wanted C, named map[*setting.Key]setting.Row[C], err error) {
	named = make(map[*setting.Key]setting.Row[C])
	err = readObject(r, func(path string, value json.Token) error {
		for _, row := range t.table.Rows {
			heading, _, nested := strings.Cut(row.JSON, ".")
			switch isRow := strings.EqualFold(path, row.JSON); {
			case isRow && !row.Live:
				return fmt.Errorf("%s cannot change while the app runs", row.JSON)
			case isRow && value == nil:
				delete(named, row.Key)
				return nil
			case isRow:
				named[row.Key] = row
				return setFromJSON(row, &wanted, value)
			case nested && strings.EqualFold(path, heading):
				return requireObject(heading, value)
			}
		}
		return fmt.Errorf("unknown field %q: the fields are %s", path, t.liveFields())
	})
	if err == nil && len(named) == 0 {
		err = fmt.Errorf("the body sets nothing: the fields are %s", t.liveFields())
	}
	return wanted, named, err
}

func (t tunable[C]) liveFields() string {
	var fields object
	for _, row := range t.table.Rows {
		if row.Live {
			fields.add(row.JSON, nil)
		}
	}
	return fields.outline()
}

func requireObject(path string, value json.Token) error {
	if value != nil && value != json.Delim('{') {
		return wrongType(path, "an object", value)
	}
	return nil
}

// setFromJSON sets a row's field in c. The value must have the type in which GET
// shows it, except that a word such as "unbounded" may stand for a number. A
// string is read as in the file, and a number means what it does in GET.
func setFromJSON[C any](row setting.Row[C], c *C, value json.Token) error {
	text, isString := value.(string)
	switch {
	case row.Type == setting.TypeBoolean:
		if b, ok := value.(bool); ok {
			return row.Parse(c, strconv.FormatBool(b))
		}
		return wrongType(row.JSON, "true or false", value)

	case row.Type == setting.TypeNumber && (!isString || row.Words == nil):
		number, _ := value.(json.Number)
		if n, err := strconv.Atoi(number.String()); err == nil {
			if err := row.SetInt(c, n); err != nil {
				return setting.NewProblem("{"+row.Field+"} is %d: %v", n, err)
			}
		} else if row.Parse(c, number.String()) != nil { // 8.0 is whole too
			return wrongType(row.JSON, "a whole number", value)
		}
		return nil

	case row.Type == setting.TypeRate && !isString:
		number, ok := value.(json.Number)
		if text = number.String(); !ok {
			return wrongType(row.JSON, `a number, or a string such as "100/m"`, value)
		}
	case row.Type == setting.TypeDuration && !isString:
		return wrongType(row.JSON, `a string such as "30s"`, value)
	case !isString:
		return wrongType(row.JSON, "a string", value)
	}
	if err := row.Parse(c, text); err != nil {
		noun := "value"
		if row.Type == setting.TypeDuration {
			noun = "duration"
		}
		return phrase{fmt.Sprintf("%q is not a %s that ", text, noun), row.JSON, " takes: " + err.Error()}
	}
	return nil
}
