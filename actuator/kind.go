package actuator

import (
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/setting"
)

// A kind is a sort of named thing that the actuator shows, such as pools or
// commands. The routes, the metrics, the sampling, the log and the dashboard
// are written once, for any kind.
type kind struct {
	endpoint string         // also names its files in dashboard/kinds
	noun     string         // as in its setting.Table
	keys     []*setting.Key // nil if no setting can change; otherwise each member is a changeable
	meters   []*meter
	counters any // what the kind's script on the dashboard needs to know of them, for JSON

	// remote says that its members are actors and inspectors that wait for another program. Their replies are
	// small, so they do not wait in the line for views, which they would hold up.
	remote bool

	// members follows the kind's members. Make it with track, from a list that is
	// in order of name, and use it through the monitor.
	members *roster

	// list makes the reply to GET /actuator/endpoint from the members' views.
	list func(views []any) object
}

// A member is one pool or command, with its recent past.
type member interface {
	Name() string

	// sample adds its stats to its past, and allocates nothing if they have not changed. The caller holds the monitor's lock.
	sample(now time.Time)

	// view and card return its JSON: for its endpoint, and for the dashboard,
	// where the card may be folded or open. Users' data goes in a [private].
	view(r *http.Request) any
	card(r *http.Request, open bool) any

	// collect emits its value for each of the kind's meters.
	collect(out series)

	// logFindings logs each sort of finding that it has, if due agrees.
	logFindings(due func(finding) bool)
}

// A changeable is a member whose settings a POST can change. An embedded tunable makes it one.
type changeable interface {
	member
	section() string
	values() []setting.Value
	change(r *http.Request, name string, ledger *setting.Ledger) (logged []zap.Field, err error)
}

// An idler is a member that can tell, more cheaply than by judging it, that it has no new finding.
type idler interface {
	// idle reports whether it has no work, and has not changed within the recent window. It
	// follows sample, under the monitor's lock.
	idle(now time.Time) bool
}

// An inspector is a member that has more to show, at a cost, to a GET of it alone.
type inspector interface {
	inspect(r *http.Request) any
}

// An actor is a member that also takes a POST that changes no setting.
type actor interface {
	// act answers r and reports true, or leaves r as it was.
	act(w http.ResponseWriter, r *http.Request) bool
}

// newKinds returns every kind, in the dashboard's order.
func (h *Handler) newKinds() []*kind {
	return []*kind{h.poolKind(), h.feedKind(), h.commandKind(), h.batcherKind(), h.jobKind()}
}

// kindRoute serves the list of a kind's members, each member, and changes to it.
func (h *Handler) kindRoute(k *kind) route {
	list := func(w http.ResponseWriter, r *http.Request) {
		views := []any{}
		for _, m := range h.monitor.members(k) {
			views = append(views, m.view(r))
		}
		reply(w, r, http.StatusOK, h.withConfigFile(k.list(views)))
	}
	show := func(w http.ResponseWriter, r *http.Request, m member) {
		if i, ok := m.(inspector); ok {
			reply(w, r, http.StatusOK, i.inspect(r))
			return
		}
		reply(w, r, http.StatusOK, m.view(r))
	}
	change := func(w http.ResponseWriter, r *http.Request, m member) {
		if a, ok := m.(actor); ok && a.act(w, r) {
			return
		}
		if err := h.change(r, k, m.(changeable)); err != nil {
			refuseChange(w, r, k, err)
			return
		}
		reply(w, r, http.StatusOK, m.view(r))
	}
	unnamed := func(w http.ResponseWriter, r *http.Request) {
		fail(w, r, http.StatusBadRequest, fmt.Sprintf("name the %s: POST to %[2]s/{name}, or to %[2]s?name={name}", k.noun, k.endpoint))
	}
	readItem, writeItem := h.views.wrapItem(h.byName(k, show)), h.byName(k, change)
	if k.remote {
		readItem = h.byName(k, show)
	}
	r := route{read: namedInQuery(readItem, h.views.wrap(list)), write: namedInQuery(writeItem, unnamed), readItem: readItem, writeItem: writeItem, item: "name"}
	if k.keys == nil && !k.remote {
		r.write, r.writeItem = nil, nil
	}
	return r
}

// namedInQuery lets ?name= stand for the last part of the path. Browsers, proxies and
// routers rewrite a path whose last part is "/", "." or "..", however it is escaped.
func namedInQuery(named itemHandler, otherwise http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if name := r.URL.Query().Get("name"); name != "" {
			named(w, r, name)
		} else {
			otherwise(w, r)
		}
	}
}

// byName passes handle the member that a request names, or answers 404.
func (h *Handler) byName(k *kind, handle func(http.ResponseWriter, *http.Request, member)) itemHandler {
	return func(w http.ResponseWriter, r *http.Request, name string) {
		for _, m := range h.monitor.members(k) {
			if m.Name() == name {
				handle(w, r, m)
				return
			}
		}
		fail(w, r, http.StatusNotFound, fmt.Sprintf("no %s is named %q", k.noun, name))
	}
}
