package actuator

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
)

// A tunable gives a member the methods that read and change its settings.
type tunable[C any] struct {
	table       *setting.Table[C]
	config      func() C // with the defaults filled in
	declared    func() C // without them
	reconfigure func(edit func(*C)) error
}

// A configurable is a thing of a kind with settings.
type configurable[C any] interface {
	Config() C
	Reconfigure(edit func(*C)) error
}

func tunableOf[M configurable[C], C any](kind seam.Kind[M, C], m M) tunable[C] {
	return tunable[C]{kind.Settings, m.Config, func() C { return kind.Declared(m) }, m.Reconfigure}
}

func (t tunable[C]) values() []setting.Value { return t.table.Values(t.config()) }

// section is as in a [setting.Member].
func (t tunable[C]) section() string { return t.table.Section }

// settingsJSON leaves out a setting whose default is not known.
func settingsJSON(values []setting.Value) (settings object) {
	for _, v := range values {
		if v.Data != nil {
			settings.add(v.JSON, v.Data)
		}
	}
	return settings
}

// An origin says where a setting's value came from.
type origin struct {
	Source string `json:"source"` // code, file, environment or actuator
	Detail string `json:"detail,omitempty"`
}

// originsOf returns the origin of each of a member's declared settings, by its name in JSON.
func originsOf[C any](h *Handler, table *setting.Table[C], member string, declared C) map[string]origin {
	all := make(map[string]origin, len(table.Rows))
	for _, v := range table.Values(declared) {
		o := h.app.Ledger.Origin(setting.Member{Section: table.Section, Name: member}, v)
		all[v.JSON] = origin{cmp.Or(o.Source, "code"), o.Detail}
	}
	return all
}

// applicationView has the settings that belong to no member.
type applicationView struct {
	Settings object            `json:"settings"`
	Origins  map[string]origin `json:"origins"`
}

func (h *Handler) application() applicationView {
	shown := Config{Addr: h.addr, Expose: []string{strings.Join(h.exposed(), ", ")}}
	if h.policy.token != nil {
		shown.Token = "******"
	}
	shutdown := h.app.Shutdown()
	values := append(actuatorSettings.Values(shown), setting.ShutdownTable.Values(shutdown)...)
	origins := originsOf(h, actuatorSettings, "", shown)
	maps.Copy(origins, originsOf(h, setting.ShutdownTable, "", shutdown))
	return applicationView{settingsJSON(values), origins}
}

type fileView struct {
	Path         string          `json:"path"`
	AppliedAt    time.Time       `json:"appliedAt,omitzero"`
	Problem      private[string] `json:"problem,omitzero"` // it quotes the file and its variables
	NeedsRestart []string        `json:"needsRestart,omitempty"`
	Warnings     []string        `json:"warnings,omitempty"`
}

// withConfigFile adds the state of the configuration file to a reply, if the app has one.
func (h *Handler) withConfigFile(body object) object {
	file := h.app.Ledger.File()
	if file.Path == "" {
		return body
	}
	view := fileView{Path: file.Path, AppliedAt: file.AppliedAt, NeedsRestart: file.NeedsRestart, Warnings: file.Warnings}
	if file.Problem != "" {
		view.Problem = hidden(file.Problem)
		view.Problem.shown = "The file has a mistake, which the log gives."
	}
	body.add("configFile", view)
	return body
}
