package actuator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/seam"
)

// feedKind has no keys, since a feed's settings are fixed in code, and no meters, since natsfx has its own.
func (h *Handler) feedKind() *kind {
	return &kind{
		endpoint: "feeds",
		noun:     "feed",
		remote:   true,
		members:  track(listed[seam.Feed](h, catalog.Feeds), h.watchFeed),
		list:     func(views []any) object { return object{{"feeds", views}} },
	}
}

// A watchedFeed is a feed as a [member].
type watchedFeed struct {
	seam.Feed
	*recentStats[answers]
	h *Handler
}

// answers count what this process has told the broker of its messages.
type answers struct {
	Acked     uint64 `json:"acked"`
	Retried   uint64 `json:"retried"`
	Returned  uint64 `json:"returned"`
	Poisoned  uint64 `json:"poisoned"`
	Exhausted uint64 `json:"exhausted"`
}

func (a answers) since(b *answers) answers {
	return answers{a.Acked - b.Acked, a.Retried - b.Retried, a.Returned - b.Returned, a.Poisoned - b.Poisoned, a.Exhausted - b.Exhausted}
}

func (h *Handler) watchFeed(f seam.Feed, b baseline) member {
	read := func() answers {
		s := f.Stats()
		return answers{s.Acked, s.Retried, s.Returned, s.Poisoned, s.Exhausted}
	}
	return &watchedFeed{f, newRecentStats(read, func(a, b answers) bool { return a == b }, b), h}
}

func (f *watchedFeed) collect(series) {}

type feedView struct {
	Name     string `json:"name"`
	Settings object `json:"settings"`

	// The whole fleet's.
	Backlog     uint64 `json:"backlog"`
	Pending     int    `json:"pending"`
	DeadLetters uint64 `json:"deadLetters"`
	Paused      bool   `json:"paused"`

	// This process's.
	Held     int     `json:"held"`
	Messages answers `json:"messages"`
	Recent   struct {
		WindowSeconds float64 `json:"windowSeconds"`
		Messages      answers `json:"messages"`
	} `json:"recent"`
	Replay    *replayView `json:"replay,omitempty"` // the latest
	Diagnosis findings    `json:"diagnosis"`
	errorsView
	Origins map[string]origin `json:"origins"`

	// Only for a GET of this feed alone.
	OldestDeadLetters private[[]letterView] `json:"oldestDeadLetters,omitzero"`
}

type replayView struct {
	Running   bool            `json:"running"`
	Succeeded int             `json:"succeeded"`
	Failed    int             `json:"failed"`
	Error     private[string] `json:"error,omitzero"`
}

func (f *watchedFeed) view(*http.Request) any { return f.read() }

func (f *watchedFeed) card(*http.Request, bool) any { return f.read() }

// inspect asks the broker. If that is slow, the figures are those that the feed has, and a finding says that it is down.
func (f *watchedFeed) inspect(r *http.Request) any {
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	_ = f.Refresh(ctx)
	v := f.read()
	v.OldestDeadLetters.read = func() []letterView {
		letters, _ := oldestLetters(r.Context(), f.Feed) // the rest is worth having without them
		return letters
	}
	return v
}

func (f *watchedFeed) read() feedView {
	then, now, window := f.recentStats.read(f.h.monitor)
	s := f.Stats()
	v := feedView{
		Name: f.Name(), Backlog: s.Backlog, Pending: s.Pending, DeadLetters: s.DeadLetters, Paused: s.Paused,
		Held: s.Held, Messages: *now, errorsView: failures{s.Outcomes}.view(), Origins: make(map[string]origin),
		Settings: object{{"pool", s.Pool}, {"partitions", s.Partitions}, {"keepsDeadLetters", s.KeepsDeadLetters}, {"maxAckPending", s.MaxAckPending}},
	}
	for _, setting := range v.Settings {
		v.Origins[setting.name] = origin{Source: "code"}
	}
	v.Origins["maxAckPending"] = origin{Source: "broker"}
	v.Recent.WindowSeconds, v.Recent.Messages = window.Seconds(), now.since(then)
	if r := s.Replay; r.Running || r.Succeeded+r.Failed > 0 || r.Err != nil {
		v.Replay = &replayView{Running: r.Running, Succeeded: r.Succeeded, Failed: r.Failed}
		if r.Err != nil {
			v.Replay.Error = hidden(r.Err.Error())
		}
	}
	v.Diagnosis = feedState{s, v.Recent.Messages, window.Round(time.Second)}.findings(f.h.app.Started() && !f.h.stopping())
	return v
}

// act answers every POST.
func (f *watchedFeed) act(w http.ResponseWriter, r *http.Request) bool {
	paused, alone := actionIn(r, "paused")
	replay, _ := actionIn(r, "replay")
	var done string
	var err error
	switch {
	case alone && paused == "true":
		done, err = "paused", f.Pause(r.Context(), true)
	case alone && paused == "false":
		done, err = "resumed", f.Pause(r.Context(), false)
	case alone && replay == "true":
		done, err = "replayed", f.Replay(r.Context())
	default:
		fail(w, r, http.StatusBadRequest, `the body must be one of {"paused": true}, {"paused": false} and {"replay": true}`)
		return true
	}
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		fail(w, r, http.StatusConflict, err.Error())
	case err != nil: // the broker may have acted even so
		fail(w, r, http.StatusServiceUnavailable, err.Error())
	default:
		f.h.log.Warn("feed "+done+" through the actuator", zap.String("feed", f.Name()), zap.String("client", r.RemoteAddr))
		reply(w, r, http.StatusOK, f.read())
	}
	return true
}

const lettersShown = 5

type letterView struct {
	Subject    string    `json:"subject"`
	Sequence   uint64    `json:"sequence"`
	Deliveries int       `json:"deliveries"`
	Error      string    `json:"error"`
	Size       int       `json:"size"`
	Stored     time.Time `json:"stored"`
}

func oldestLetters(ctx context.Context, f seam.Feed) ([]letterView, error) {
	views := []letterView{}
	if f.Stats().DeadLetters == 0 {
		return views, nil
	}
	letters, err := f.DeadLetters(ctx, lettersShown)
	if err != nil {
		return nil, err
	}
	for _, l := range letters {
		views = append(views, letterView{l.Subject, l.Sequence, l.Deliveries, l.Error, l.Size, l.Stored.UTC()})
	}
	return views, nil
}

// deadLetters answers the dashboard, which asks only when a feed's letters have changed.
func (h *Handler) deadLetters(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("feed")
	feed, ok := catalog.Get[seam.Feed](h.pools.Seam().Catalog(), catalog.Feeds, name)
	if !ok {
		fail(w, r, http.StatusNotFound, fmt.Sprintf("no feed is named %q", name))
		return
	}
	letters, err := oldestLetters(r.Context(), feed)
	if err != nil {
		fail(w, r, http.StatusServiceUnavailable, err.Error())
		return
	}
	reply(w, r, http.StatusOK, object{{"letters", hidden(letters)}})
}
