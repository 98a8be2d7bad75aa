package actuator

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// An app may have had an endpoint or a route of its own before a kind took the same name.
// The endpoint of an optional kind gives way to those. While the kind has no members, it is
// also left out of the index and off the app's mux, so that such an app sees no change.

// unused reports whether an endpoint is that of an optional kind that the app does not use.
func (h *Handler) unused(endpoint string) bool {
	k := h.routes[endpoint].optional
	return k != nil && !slices.Contains(h.policy.expose, endpoint) && len(h.monitor.members(k)) == 0
}

// mountOptional is register for a path of an optional endpoint. It leaves a path to the
// app if that has a pattern for the same endpoint, though not for a wider one such as "/".
func mountOptional(mux *http.ServeMux, method, path, endpoint string, h http.Handler) {
	_, pattern := mux.Handler(&http.Request{Method: method, URL: &url.URL{Path: path}})
	if !strings.Contains(pattern, "/"+endpoint) {
		_ = register(mux, method, path, h) // it fails only for a conflict, which the app wins too
	}
}
