package actuator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	base    = "actuator"
	maxBody = 64 << 10
)

// ServeHTTP answers a request for any of the exposed endpoints.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	r = h.policy.authenticate(r)
	read, write := h.resolve(r)
	switch {
	case read == nil && write == nil:
		fail(w, r, http.StatusNotFound, "no such endpoint, or it is not exposed")
	case read != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		read(w, r)
	case write != nil && r.Method == http.MethodPost:
		h.policy.guard(func(w http.ResponseWriter, r *http.Request) { admitWrite(w, r, write) })(w, r)
	default:
		if read != nil {
			w.Header().Add("Allow", "GET, HEAD")
		}
		if write != nil {
			w.Header().Add("Allow", "POST")
		}
		fail(w, r, http.StatusMethodNotAllowed, "use "+strings.Join(w.Header().Values("Allow"), ", "))
	}
}

func (h *Handler) resolve(r *http.Request) (read, write http.HandlerFunc) {
	path, ours := h.below(r)
	switch {
	case !ours || len(path) > 2:
		return nil, nil
	case len(path) == 0:
		return h.index, nil
	case len(path) == 1:
		return h.routes[path[0]].read, h.routes[path[0]].write
	}
	item, _ := url.PathUnescape(path[1]) // EscapedPath made it
	bind := func(handle itemHandler) http.HandlerFunc {
		if handle == nil {
			return nil
		}
		return func(w http.ResponseWriter, r *http.Request) { handle(w, r, item) }
	}
	return bind(h.routes[path[0]].readItem), bind(h.routes[path[0]].writeItem)
}

// below returns the segments of the path that follow the actuator's base, still
// escaped because a pool's name may have a slash.
func (h *Handler) below(r *http.Request) (path []string, ours bool) {
	path = strings.FieldsFunc(r.URL.EscapedPath(), func(c rune) bool { return c == '/' })
	stripped := sentURL(r).Path != r.URL.Path
	if stripped && (len(path) == 0 || h.serves(path[0])) {
		return path, true
	}
	i := slices.Index(path, base)
	return path[i+1:], i >= 0
}

func (h *Handler) serves(endpoint string) bool {
	_, ok := h.routes[endpoint]
	return ok
}

// sentURL is the URL before any router changed it.
func sentURL(r *http.Request) *url.URL {
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		return sent
	}
	return r.URL // the request did not come from a server
}

// admitWrite puts the body in memory. r must not be the server's own, which may not be changed.
func admitWrite(w http.ResponseWriter, r *http.Request, write http.HandlerFunc) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		fail(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d KiB", maxBody>>10))
		return
	}
	if err != nil {
		fail(w, r, http.StatusBadRequest, "cannot read the body: "+err.Error())
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	write(w, r)
}

type link struct {
	Href      string `json:"href"`
	Templated bool   `json:"templated"`
}

func (h *Handler) index(w http.ResponseWriter, r *http.Request) {
	self := "http://"
	if r.TLS != nil {
		self = "https://"
	}
	self += r.Host + strings.TrimSuffix(sentURL(r).EscapedPath(), "/")

	links := map[string]link{"self": {Href: self}}
	for _, name := range h.exposed() {
		route := h.routes[name]
		links[name] = link{Href: self + "/" + name}
		if route.item != "" {
			links[name+"-"+route.item] = link{self + "/" + name + "/{" + strings.Replace(route.item, "path", "*path", 1) + "}", true}
		}
	}
	reply(w, r, http.StatusOK, map[string]map[string]link{"_links": links})
}

// Mount registers each exposed endpoint on mux under /actuator, by method and
// path, so that the app's own patterns keep all other requests. If one conflicts
// with a pattern that mux has, Mount stops there and returns an error.
func (h *Handler) Mount(mux *http.ServeMux) error {
	var err error
	var patterns []string
	add := func(method, endpoint, item string, served bool) {
		if !served {
			return
		}
		endpoint = path.Join("/", base, endpoint)
		target := path.Join(endpoint, item)
		patterns = append(patterns, method+" "+target)
		// The mux sees no conflict with a wider pattern, but ours would hide part of it.
		_, own := mux.Handler(&http.Request{Method: method, URL: &url.URL{Path: target}})
		if strings.HasSuffix(own, target) || item != "" && strings.Contains(own, endpoint+"/") {
			err = cmp.Or(err, cannotMount(method+" "+target, "the app already has that path"))
		}
	}
	add(http.MethodGet, "", "", true)
	for _, name := range h.exposed() {
		route := h.routes[name]
		add(http.MethodGet, name, "", route.read != nil)
		add(http.MethodPost, name, "", route.write != nil)
		items := route.items
		if items == nil {
			items = []string{"{item}"}
		}
		for _, item := range items {
			add(http.MethodGet, name, item, route.readItem != nil)
			add(http.MethodPost, name, item, route.writeItem != nil)
		}
	}
	for i := 0; err == nil && i < len(patterns); i++ {
		err = register(mux, patterns[i], h)
	}
	return err
}

func register(mux *http.ServeMux, pattern string, h http.Handler) (err error) {
	defer func() {
		if conflict := recover(); conflict != nil {
			err = cannotMount(pattern, conflict)
		}
	}()
	mux.Handle(pattern, h)
	return nil
}

func cannotMount(pattern string, cause any) error {
	return fmt.Errorf("actuator: cannot mount %s on the app's ServeMux, so set Addr to serve the actuator on a port of its own: %v", pattern, cause)
}
