package actuator

import (
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/setting"
)

// settings holds values by their path in JSON, such as "breaker.forceOpen".
type settings map[string]keyed

type keyed struct {
	key   string // as configuration and the ledger spell it
	value string
}

// flatten reads a struct of settings, or of pointers to those that a POST names.
func flatten[T any](from T) settings {
	all := make(settings)
	var walk func(prefix string, v reflect.Value)
	walk = func(prefix string, v reflect.Value) {
		for f, value := range v.Fields() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			switch path, value := prefix+name, reflect.Indirect(value); value.Kind() {
			case reflect.Invalid:
			case reflect.Struct:
				walk(path+".", value)
			default:
				all[path] = keyed{f.Tag.Get("key"), fmt.Sprint(value)}
			}
		}
	}
	walk("", reflect.ValueOf(from))
	return all
}

// An origin says where a setting's value came from.
type origin struct {
	Source string `json:"source"` // code, file, environment or actuator
	Detail string `json:"detail,omitempty"`
}

func (h *Handler) origins(section, name string, of settings) map[string]origin {
	recorded := h.app().Ledger.Origins(section, name)
	all := make(map[string]origin, len(of))
	for path, s := range of {
		all[path] = origin{Source: "code"}
		if o, ok := recorded[s.key]; ok {
			all[path] = origin(o)
		}
	}
	return all
}

type fileView struct {
	Path         string    `json:"path"`
	AppliedAt    time.Time `json:"appliedAt,omitzero"`
	Problem      string    `json:"problem,omitempty"`
	NeedsRestart []string  `json:"needsRestart,omitempty"`
}

// configFile returns nil if the app has none.
func (h *Handler) configFile() *fileView {
	if file := h.app().Ledger.File(); file.Path != "" {
		return &fileView{file.Path, file.AppliedAt, file.Problem, file.NeedsRestart}
	}
	return nil
}

// apply makes the change that r's body asks for, and records it. It answers 400
// if it returns false.
func apply[T, Change any](h *Handler, w http.ResponseWriter, r *http.Request, target T, reconfigure func(T, Change) (write, error)) bool {
	refuse := func(reason string) bool {
		fail(w, r, http.StatusBadRequest, reason)
		return false
	}
	change, err := decode[Change](r)
	if err != nil {
		return refuse(err.Error())
	}
	named := flatten(change)
	if len(named) == 0 {
		return refuse("the body sets nothing: the fields are " + fieldsOf(reflect.TypeFor[Change]()))
	}

	h.writing.Lock()
	defer h.writing.Unlock()
	done, err := reconfigure(target, change)
	if err != nil {
		return refuse(err.Error())
	}
	h.record(r, done, named)
	return true
}

func set[T any](setting, requested *T) {
	if requested != nil {
		*setting = *requested
	}
}

// A write is a POST that was applied.
type write struct {
	section, noun, name string
	before, after       settings
}

// record logs a warning, so that an app with no logger of its own has the trail too.
func (h *Handler) record(r *http.Request, w write, named settings) {
	by := setting.Origin{Source: "actuator", Detail: time.Now().UTC().Format(time.RFC3339)}
	fields := []zap.Field{zap.String(w.noun, w.name)}
	for _, path := range slices.Sorted(maps.Keys(w.after)) {
		_, asked := named[path]
		if asked {
			h.app().Ledger.Set(w.section, w.name, w.after[path].key, by)
		}
		if asked || w.before[path] != w.after[path] { // the max may follow the core size
			fields = append(fields, zap.String(path, w.before[path].value+" -> "+w.after[path].value))
		}
	}
	h.log.Warn(w.noun+" reconfigured through the actuator", append(fields, zap.String("client", r.RemoteAddr))...)
}
