package actuator

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/setting"
)

// change applies a POST to a member, and records it in the ledger and the log.
// It logs a warning, so that an app with no logger of its own has the trail too.
func (h *Handler) change(r *http.Request, k *kind, m member) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	before := m.values()
	named, err := m.change(r)
	if err != nil {
		return err
	}

	by := setting.Origin{Source: "actuator", Detail: time.Now().UTC().Format(time.RFC3339)}
	fields := []zap.Field{zap.String(k.noun, m.Name())}
	for i, after := range m.values() {
		asked := slices.Contains(named, after.Key)
		if asked {
			h.app().Ledger.Set(k.section, m.Name(), after.Name, by)
		}
		if asked || before[i].Text != after.Text { // the max may follow the core size
			fields = append(fields, zap.String(after.JSON, fmt.Sprintf("%v -> %v", before[i].Data, after.Data)))
		}
	}
	h.log.Warn(k.noun+" reconfigured through the actuator", append(fields, zap.String("client", r.RemoteAddr))...)
	return nil
}

// change applies the settings in r's body as one step, and returns their keys.
// A field that is null counts as left out.
func (t tunable[C]) change(r *http.Request) ([]*setting.Key, error) {
	var wanted C
	named := make(map[*setting.Key]setting.Row[C])
	err := readObject(r, func(path string, value json.Token) error {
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
	if err != nil {
		return nil, err
	}
	if len(named) == 0 {
		return nil, fmt.Errorf("the body sets nothing: the fields are %s", t.liveFields())
	}
	return slices.Collect(maps.Keys(named)), t.reconfigure(func(c *C) {
		for _, row := range named {
			row.Copy(c, wanted)
		}
	})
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
				return fmt.Errorf("%s is %d: %w", row.Field, n, err)
			}
		} else if row.Parse(c, number.String()) != nil { // 8.0 is whole too
			return wrongType(row.JSON, "a whole number", value)
		}
		return nil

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
		return fmt.Errorf("%q is not a %s that %s takes: %w", text, noun, row.JSON, err)
	}
	return nil
}
