package actuator

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
)

// A policy is what follows from a Config. It keeps only a hash of the token.
type policy struct {
	expose    []string
	ownServer bool
	token     *[sha256.Size]byte // nil if there is none
}

func newPolicy(cfg Config) (policy, error) {
	p := policy{expose: slices.Clone(cfg.Expose), ownServer: cfg.Addr != ""}
	if p.ownServer {
		if _, _, err := net.SplitHostPort(cfg.Addr); err != nil {
			return p, fmt.Errorf("actuator: Addr must be a host and port, such as \"127.0.0.1:8081\": %w", err)
		}
	}
	if cfg.Token != "" {
		if checkToken(cfg.Token) != nil {
			return p, errors.New("actuator: Token must be printable ASCII with no spaces: if it was read from a file, trim the newline")
		}
		p.token = new(sha256.Sum256([]byte(cfg.Token)))
	}
	return p, nil
}

// names reports whether Expose has the endpoint by its own name, and not only as "*".
func (p policy) names(endpoint string) bool { return slices.Contains(p.expose, endpoint) }

func (p policy) exposes(endpoint string) bool {
	if len(p.expose) > 0 {
		return p.names("*") || p.names(endpoint)
	}
	return p.ownServer || endpoint == "health"
}

type hasTokenKey struct{}

// authenticate returns a copy of r for which hasToken gives the answer. Where a request
// comes from counts for nothing, since a proxy on the same host makes any client local.
func (p policy) authenticate(r *http.Request) *http.Request {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, token, _ = r.BasicAuth() // empty for any other scheme, which no token is
	}
	sum := sha256.Sum256([]byte(strings.TrimSpace(token)))
	matches := p.token != nil && subtle.ConstantTimeCompare(sum[:], p.token[:]) == 1
	return r.WithContext(context.WithValue(r.Context(), hasTokenKey{}, matches))
}

func hasToken(r *http.Request) bool { return r.Context().Value(hasTokenKey{}) == true }

// guard makes a handler need the token. It returns nil for nil.
func (p policy) guard(serve http.HandlerFunc) http.HandlerFunc {
	if serve == nil {
		return nil
	}
	return func(w http.ResponseWriter, r *http.Request) {
		_, _, isBasic := r.BasicAuth()
		switch {
		case !hasToken(r):
			p.refuse(w, r)
		case isBasic && new(http.CrossOriginProtection).Check(r) != nil:
			// A browser remembers a password, and sends it with a form that any site has made.
			fail(w, r, http.StatusForbidden, "a page of another site cannot write with Basic authentication: send the token as Authorization: Bearer <token>")
		default:
			serve(w, r)
		}
	}
}

// refuse answers a request that needed the token.
func (p policy) refuse(w http.ResponseWriter, r *http.Request) {
	switch {
	case p.token != nil:
		w.Header().Add("WWW-Authenticate", `Bearer realm="actuator"`)
		if r.Header.Get("X-Requested-With") == "" { // or the browser would open a dialog over the page's own field
			w.Header().Add("WWW-Authenticate", `Basic realm="actuator"`)
		}
		fail(w, r, http.StatusUnauthorized,
			"the token is missing or wrong: send it as Authorization: Bearer <token> or as the password of Basic authentication, or enter it on the dashboard")
	case r.Method == http.MethodPost:
		fail(w, r, http.StatusForbidden, "writes are off: set the actuator's Token to allow them")
	default:
		fail(w, r, http.StatusForbidden, "this needs the token, and the app has none: set the actuator's Token")
	}
}
