package actuator

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A policy is what follows from a Config. It keeps only a hash of the token.
type policy struct {
	expose    []string
	ownServer bool
	loopback  bool
	token     *[sha256.Size]byte // nil if there is none
}

func newPolicy(cfg Config) (policy, error) {
	p := policy{expose: slices.Clone(cfg.Expose), ownServer: cfg.Addr != ""}
	if p.ownServer {
		host, _, err := net.SplitHostPort(cfg.Addr)
		if err != nil {
			return p, fmt.Errorf("actuator: Addr must be a host and port, such as \"127.0.0.1:8081\": %w", err)
		}
		p.loopback = isLoopback(host)
	}
	if cfg.Token != "" {
		if checkToken(cfg.Token) != nil {
			return p, errors.New("actuator: Token must be printable ASCII with no spaces: if it was read from a file, trim the newline")
		}
		p.token = new(sha256.Sum256([]byte(cfg.Token)))
	}
	return p, nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (p policy) asksFor(endpoint string) bool {
	return slices.Contains(p.expose, "*") || slices.Contains(p.expose, endpoint)
}

func (p policy) exposes(endpoint string) bool {
	switch {
	case len(p.expose) > 0:
		return p.asksFor(endpoint)
	case endpoint == "threaddump":
		return p.ownServer && (p.loopback || p.token != nil)
	default:
		return p.ownServer || endpoint == "health"
	}
}

func (p policy) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	sum := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return p.token != nil && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(sum[:], p.token[:]) == 1
}

// trusts reports whether r may see stacks and the errors of health indicators.
func (p policy) trusts(r *http.Request) bool {
	if p.token != nil {
		return p.hasToken(r)
	}
	// The handler of a loopback server may be mounted on a public router too.
	// And any web page can reach loopback, by a name of its own that resolves there.
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	host := (&url.URL{Host: r.Host}).Hostname()
	return p.asksFor("threaddump") || p.loopback && (!isTCP || local.IP.IsLoopback() && isLoopback(host))
}

// refuse answers a request that needed the token.
func (p policy) refuse(w http.ResponseWriter, r *http.Request) {
	switch {
	case p.token != nil:
		w.Header().Set("WWW-Authenticate", `Bearer realm="actuator"`)
		fail(w, r, http.StatusUnauthorized, "the token is missing or wrong: send it as Authorization: Bearer <token>, or enter it on the dashboard")
	case r.Method == http.MethodPost:
		fail(w, r, http.StatusForbidden, "writes are off: set the actuator's Token to allow them")
	default:
		fail(w, r, http.StatusForbidden, "stacks are served only on loopback, as localhost or its address: set the actuator's Token, or add threaddump to Expose")
	}
}
