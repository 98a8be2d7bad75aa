package actuator

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A reply that lists every pool takes megabytes, and many times that to build. An outbox bounds
// both, whatever the clients do:
//
//   - Replies are built one at a time, into memory, so that no client can hold up the building.
//     Equal requests that wait together share one.
//   - Past outboxBytes, the reply that has gone unread for longest is thrown away. Its clients
//     get less than its Content-Length, which is an error to them.
type outbox struct {
	mu      sync.Mutex // also guards some fields of each parcel
	unbuilt map[request]*parcel
	held    map[*parcel]struct{}
	clock   uint64 // counts builds and reads, to put them in order
}

const (
	outboxBytes = 16 << 20
	alwaysHeld  = 2        // replies, however large: one stalled client must not cost another its reply
	chunkBytes  = 32 << 10 // what a stalled client holds of a reply that was thrown away
)

// A request has all that a reply in an outbox depends on.
type request struct {
	url, accept, encoding string
	hasToken              bool
}

// A parcel is one reply. While it is built, it is the http.ResponseWriter.
type parcel struct {
	request request
	built   chan struct{}
	header  http.Header
	status  int
	size    int

	// Once it is built, the outbox's lock guards these.
	chunks   [][]byte // nil once thrown away
	lastRead uint64

	clients int // the outbox's lock guards it
}

func (p *parcel) Header() http.Header    { return p.header }
func (p *parcel) WriteHeader(status int) { p.status = status }

func (p *parcel) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if p.size%chunkBytes == 0 {
			p.chunks = append(p.chunks, make([]byte, 0, min(p.size, chunkBytes))) // the first grows, as it may be the only one
		}
		last, n := &p.chunks[len(p.chunks)-1], min(len(rest), chunkBytes-p.size%chunkBytes)
		*last, rest, p.size = append(*last, rest[:n]...), rest[n:], p.size+n
	}
	return len(data), nil
}

func newOutbox() *outbox {
	return &outbox{unbuilt: make(map[request]*parcel), held: make(map[*parcel]struct{})}
}

// A line is where replies wait their turn to be built. Those that run the app's code, which may
// hang, have one to themselves.
type line struct {
	*outbox
	turn chan struct{} // full during a build
}

func (o *outbox) newLine() line { return line{o, make(chan struct{}, 1)} }

// serve answers r with what build writes.
func (l line) serve(w http.ResponseWriter, r *http.Request, build http.HandlerFunc) {
	p := l.join(request{r.URL.String(), strings.Join(r.Header.Values("Accept"), ","), r.Header.Get("Accept-Encoding"), hasToken(r)})
	defer l.leave(p)
	select {
	case l.turn <- struct{}{}:
		l.build(p, r, build)
	case <-p.built:
	case <-r.Context().Done():
		fail(w, r, http.StatusServiceUnavailable, "the request ended while it waited for other replies to be built")
		return
	}

	maps.Copy(w.Header(), p.header.Clone())
	w.Header().Set("Content-Length", strconv.Itoa(p.size))
	limitWriteTime(w)
	w.WriteHeader(p.status)
	for i := 0; ; i++ {
		chunk := l.read(p, i)
		if chunk == nil {
			return
		}
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

// wrap is serve as a handler.
func (l line) wrap(build http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { l.serve(w, r, build) }
}

// wrapItem is serve as the handler of an item.
func (l line) wrapItem(build itemHandler) itemHandler {
	return func(w http.ResponseWriter, r *http.Request, item string) {
		l.serve(w, r, func(w http.ResponseWriter, r *http.Request) { build(w, r, item) })
	}
}

// limitWriteTime is for the app's own server, which may have no timeout. If w cannot
// take one, memory is still bounded.
func limitWriteTime(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
}

// build ends the caller's turn. It builds p unless another of its clients has.
func (l line) build(p *parcel, r *http.Request, build http.HandlerFunc) {
	defer func() { <-l.turn }()
	if !l.takeUnbuilt(p) {
		return
	}
	defer close(p.built)
	status := http.StatusInternalServerError // for the other clients, if build panics
	defer func() { p.status = status }()
	build(p, r)
	status = p.status
	l.hold(p)
}

// join never returns a parcel whose building has begun, so each reply is newer than its request.
func (o *outbox) join(r request) *parcel {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.unbuilt[r]
	if p == nil {
		p = &parcel{request: r, built: make(chan struct{}), header: make(http.Header), status: http.StatusOK}
		o.unbuilt[r] = p
	}
	p.clients++
	return p
}

func (o *outbox) leave(p *parcel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.clients--; p.clients == 0 {
		o.takeUnbuiltLocked(p)
		delete(o.held, p)
	}
}

// takeUnbuilt closes p to further clients, and reports whether it was still open to them.
func (o *outbox) takeUnbuilt(p *parcel) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.takeUnbuiltLocked(p)
}

func (o *outbox) takeUnbuiltLocked(p *parcel) bool {
	if o.unbuilt[p.request] != p {
		return false
	}
	delete(o.unbuilt, p.request)
	return true
}

// hold adds a parcel that has been built, and makes room for it.
func (o *outbox) hold(p *parcel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.clock++
	p.lastRead, o.held[p] = o.clock, struct{}{}
	for len(o.held) > alwaysHeld {
		total, stalest := 0, p
		for other := range o.held {
			if total += other.size; other.lastRead < stalest.lastRead {
				stalest = other
			}
		}
		if total <= outboxBytes {
			return
		}
		stalest.chunks = nil
		delete(o.held, stalest)
	}
}

// read returns a chunk of p, or nil if it has no more.
func (o *outbox) read(p *parcel, i int) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i >= len(p.chunks) {
		return nil
	}
	o.clock++
	p.lastRead = o.clock
	return p.chunks[i]
}
