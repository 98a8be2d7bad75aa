package actuator

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed dashboard
var dashboardFiles embed.FS

func dashboardFile(name string) string {
	text, err := dashboardFiles.ReadFile("dashboard/" + name)
	if err != nil {
		panic(err) // a kind lacks one of its files
	}
	// A checkout may have CRLF, which a browser removes before it hashes.
	return strings.ReplaceAll(string(text), "\r", "")
}

// dashboardPage serves one document, and forbids the browser to load or run
// anything else. Each kind adds its templates and its script.
func dashboardPage(kinds []*kind) http.HandlerFunc {
	script, style, templates := "", dashboardFile("page.css"), ""
	for _, name := range []string{"widgets.js", "token.js", "chart.js", "editor.js", "buttons.js", "stacks.js", "cards.js"} {
		script += dashboardFile(name)
	}
	for _, k := range kinds {
		templates += dashboardFile("kinds/" + k.endpoint + ".html")
		// The block keeps the script's names to itself, and gives it the kind's rows.
		script += fmt.Sprintf("{\nconst described = %s;\n%s}\n", k.describe(), dashboardFile("kinds/"+k.endpoint+".js"))
	}
	script += dashboardFile("page.js")
	page := strings.NewReplacer("/*style*/", style, "<!--kinds-->", templates, "/*script*/", script).Replace(dashboardFile("page.html"))

	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'", hash(script), hash(style))
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		_, _ = io.WriteString(w, page) // it fails only if the client has gone
	}
}

// describe returns, as JSON, what the page needs to know of the kind's rows.
func (k *kind) describe() []byte {
	fields := []object{}
	for _, key := range k.keys {
		if key.Live {
			fields = append(fields, object{{"name", key.JSON}, {"type", key.Type}, {"words", key.Words}})
		}
	}
	described, _ := json.Marshal(object{{"endpoint", k.endpoint}, {"noun", k.noun}, {"fields", fields}, {"counters", k.counters}}) // plain data
	return described
}

// dashboardItem answers the page's requests. Only the page reads these, so they may change with any release.
func (h *Handler) dashboardItem(w http.ResponseWriter, r *http.Request, item string) {
	switch item {
	case "data":
		h.views.serve(w, r, h.dashboardData)
	case "health": // whether or not health is exposed; and never a 503, which a proxy may replace
		reply(w, r, http.StatusOK, h.aggregate(h.checks))
	case "letters":
		h.policy.guard(h.deadLetters)(w, r)
	case "stack":
		h.policy.guard(h.stacks.serve)(w, r)
	default:
		fail(w, r, http.StatusNotFound, "no such endpoint")
	}
}

// dashboardData answers with all that the page shows. It need have the details only of the members
// named by ?open=, so that a page of 200 stays light. ?tasks= asks for more stuck tasks.
func (h *Handler) dashboardData(w http.ResponseWriter, r *http.Request) {
	host, _ := os.Hostname() // the page does without
	data := object{
		{"app", filepath.Base(os.Args[0])}, {"version", readInfo().Build.Version}, {"host", host},
		{"starting", !h.app.Started()}, {"stopping", h.stopping()},
		{"exposed", h.exposed()}, {"hasToken", h.policy.token != nil}, {"unlocked", hasToken(r)},
		{"run", h.run}, {"application", h.application()},
	}
	open := r.URL.Query()["open"]
	for _, k := range h.monitor.kinds {
		cards := []any{}
		for _, m := range h.monitor.members(k) {
			cards = append(cards, m.card(r, slices.Contains(open, m.Name())))
		}
		data.add(k.endpoint, cards)
	}
	reply(w, r, http.StatusOK, h.withConfigFile(data))
}
