package actuator

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var (
	//go:embed dashboard/page.html
	pageHTML string
	//go:embed dashboard/page.css
	pageCSS string
	//go:embed dashboard/widgets.js
	widgetsJS string
	//go:embed dashboard/page.js
	pageJS string
)

// dashboardPage serves one document, and forbids the browser to load or run
// anything else.
func dashboardPage() http.HandlerFunc {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	// A checkout may have CRLF, which a browser removes before it hashes.
	script, style := strings.ReplaceAll(widgetsJS+pageJS, "\r", ""), strings.ReplaceAll(pageCSS, "\r", "")
	page := strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(pageHTML)
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'", hash(script), hash(style))
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		_, _ = io.WriteString(w, page) // it fails only if the client has gone
	}
}

// dashboardView is all that the page shows. Only the page reads it, so it may
// change with any release.
type dashboardView struct {
	App      string   `json:"app"`
	Version  string   `json:"version"`
	Host     string   `json:"host"`
	Starting bool     `json:"starting"`
	Stopping bool     `json:"stopping"`
	Exposed  []string `json:"exposed"`
	HasToken bool     `json:"hasToken"`
	Unlocked bool     `json:"unlocked"` // the request had the token

	Executors   []chartedPool   `json:"executors"`
	Commands    []commandView   `json:"commands"`
	Application applicationView `json:"application"`
	ConfigFile  *fileView       `json:"configFile,omitempty"`
}

type chartedPool struct {
	poolView
	Chart []chartPoint `json:"chart,omitzero"`
}

// A chartPoint covers the time since the one before. Rates are per second.
type chartPoint struct {
	Age       float32  `json:"age"`
	Arrived   float32  `json:"arrived"`
	Completed float32  `json:"completed"`
	Refused   float32  `json:"refused"`
	Wait      *float32 `json:"wait"` // p99; null if no task finished
	Run       *float32 `json:"run"`
}

func (r *reading) chart() []chartPoint {
	chart := []chartPoint{}
	for i, p := range r.points[1:] {
		before := r.points[i]
		seconds := float32(max(p.at.Sub(before.at), time.Millisecond).Seconds())
		c := chartPoint{
			Age:       float32(r.now.at.Sub(p.at).Seconds()),
			Arrived:   float32(p.arrived-before.arrived) / seconds,
			Completed: float32(p.completed-before.completed) / seconds,
			Refused:   float32(p.refused-before.refused) / seconds,
		}
		if p.timed > before.timed {
			c.Wait, c.Run = new(float32(p.waitP99.Seconds())), new(float32(p.runP99.Seconds()))
		}
		chart = append(chart, c)
	}
	return chart
}

// dashboardData has the details only of the pools named by ?open=, so that a
// page of 200 stays light.
func (h *Handler) dashboardData(w http.ResponseWriter, r *http.Request, item string) {
	if item != "data" {
		fail(w, r, http.StatusNotFound, "no such endpoint")
		return
	}
	view := dashboardView{
		App: filepath.Base(os.Args[0]), Version: readInfo().Build.Version, Starting: !h.app().Started(), Stopping: h.stopping(),
		Exposed: h.exposed(), HasToken: h.policy.token != nil, Unlocked: h.policy.hasToken(r),
		Executors: []chartedPool{}, Commands: h.commandViews(), Application: h.application(), ConfigFile: h.configFile(),
	}
	view.Host, _ = os.Hostname() // the page does without
	open := r.URL.Query()["open"]
	for _, p := range h.pools.Pools() {
		if reading := h.monitor.read(p); slices.Contains(open, p.Name()) {
			view.Executors = append(view.Executors, chartedPool{h.poolView(r, reading), reading.chart()})
		} else {
			view.Executors = append(view.Executors, chartedPool{poolView: reading.summary()})
		}
	}
	reply(w, r, http.StatusOK, view)
}
