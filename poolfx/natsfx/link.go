package natsfx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	auditAfter = 500 * time.Millisecond  // how long a request waits before an audit begins
	replyGrace = 1500 * time.Millisecond // how long the broker may take to reply; more than pullExpiry
)

var (
	errNoReply     = errors.New("the broker sent no reply")
	errReconnected = errors.New("the connection was lost before the broker replied")
)

// A link carries one feed's requests to the broker, and brings back the replies
// and the stream's messages. They all come to one subscription, which lasts as
// long as the feed, so no message is discarded for being late.
//
// A timeout cannot tell a reply that is lost from one that is behind a large
// message on a slow network. An audit can, because a connection keeps order:
//
//	request ... ping, pong ......... replyGrace ......... ping, pong
//	                  ^ the broker has the request              ^ its reply would be here
//
// Only the pump calls a link's methods, and they call the requests' callbacks.
type link struct {
	conn     *nats.Conn
	inbox    string // a reply's subject is this and a number
	sub      *nats.Subscription
	arrivals chan *nats.Msg
	closing  step
	auditor  sync.WaitGroup

	requests map[string]*request // those that await a reply, by its subject
	sent     int                 // requests so far
	heardAt  time.Time           // of the latest arrival
	refusal  error               // lastRefusal, when poll last looked

	auditFrom   time.Time // when the audit under way began, or zero
	auditResult chan error
	silent      bool // nothing has come since a ping timed out
}

// A request awaits its reply.
type request struct {
	subject, reply string
	sentAt         time.Time
	reconnects     uint64                 // the connection's count at that time
	done           func(*nats.Msg, error) // gets the reply, or why there will be none
}

func openLink(conn *nats.Conn) (*link, error) {
	l := &link{
		conn: conn, inbox: conn.NewInbox() + ".", arrivals: make(chan *nats.Msg, maxBatch), closing: newStep(),
		requests: make(map[string]*request), refusal: lastRefusal(conn), auditResult: make(chan error, 1),
	}
	return l, l.subscribe()
}

func (l *link) subscribe() error {
	sub, err := l.conn.Subscribe(l.inbox+"*", func(msg *nats.Msg) {
		select {
		case l.arrivals <- msg:
		case <-l.closing.Done():
		}
	})
	if err != nil {
		return fmt.Errorf("subscribing to its inbox: %w", err)
	}
	l.sub = sub
	return sub.SetPendingLimits(-1, -1) // the client drops what exceeds them, and pulls have limits of their own
}

func (l *link) close() {
	l.closing.take()
	_ = l.sub.Unsubscribe() // it fails only if the connection has closed
	l.auditor.Wait()
}

// ask sends a request. Unless it returns an error, done is called once, later.
func (l *link) ask(msg nats.Msg, done func(*nats.Msg, error)) (*request, error) {
	l.sent++
	msg.Reply = l.inbox + strconv.Itoa(l.sent)
	r := &request{msg.Subject, msg.Reply, time.Now(), l.conn.Stats().Reconnects, done}
	if err := l.conn.PublishMsg(&msg); err != nil {
		return nil, err
	}
	l.await(r)
	return r, nil
}

func (l *link) await(r *request)  { l.requests[r.reply] = r }
func (l *link) forget(r *request) { delete(l.requests, r.reply) }

// route passes an arrival to the request that it replies to, or reports that it
// is one of the stream's messages. Only those have a reply subject, for the ack.
// Headers cannot tell, since a publisher may set any, Status included.
func (l *link) route(msg *nats.Msg) (stored bool) {
	l.heardAt, l.silent = time.Now(), false
	if msg.Reply != "" {
		return true
	}
	if r := l.requests[msg.Subject]; r != nil {
		l.forget(r)
		if msg.Header.Get("Status") == "503" {
			r.done(nil, nats.ErrNoResponders)
		} else {
			r.done(msg, nil)
		}
	}
	return false
}

// drained reports whether the pump has seen all that the client has received.
func (l *link) drained() bool {
	pending, _, _ := l.sub.Pending() // negative once the connection has closed
	return pending <= 0 && len(l.arrivals) == 0
}

// poll fails the requests that will get no reply.
func (l *link) poll() {
	// The client keeps only its latest error, so this misses some refusals. An audit finds those.
	before := l.refusal
	if l.refusal = lastRefusal(l.conn); l.refusal != nil && l.refusal != before {
		l.fail(l.refusal, func(r *request) bool { return refuses(l.refusal, r.subject) })
	}
	audited := len(l.auditResult) > 0 // read first, so that drained covers all that preceded the pong
	if !l.conn.IsConnected() || !l.drained() {
		return
	}
	reconnects := l.conn.Stats().Reconnects
	l.fail(errReconnected, func(r *request) bool { return r.reconnects != reconnects })
	if audited {
		l.endAudit(<-l.auditResult)
	}
	for _, r := range l.requests {
		if l.auditFrom.IsZero() && time.Since(r.sentAt) > auditAfter {
			l.auditFrom = time.Now()
			l.auditor.Go(func() { l.auditResult <- l.audit() })
		}
	}
}

// disconnected describes a connection that is not up.
func disconnected(conn *nats.Conn) error {
	return fmt.Errorf("cannot reach NATS at %v: the connection is %v", conn.Servers(), conn.Status())
}

// lastRefusal returns the connection's latest error, if that is for want of a permission.
func lastRefusal(conn *nats.Conn) error {
	if err := conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		return err
	}
	return nil
}

// refuses reports whether a refusal is that of a publication to subject.
func refuses(refusal error, subject string) bool {
	return strings.HasSuffix(refusal.Error(), strconv.Quote(subject))
}

// mishaps is what the connection has recorded of the two ways to lose a publication.
type mishaps struct {
	reconnects uint64
	refusal    error
}

func (l *link) mishaps() mishaps { return mishaps{l.conn.Stats().Reconnects, lastRefusal(l.conn)} }

// mayHaveLost reports whether a mishap since before may have cost a publication to one of the subjects.
func (l *link) mayHaveLost(subjects []string, before mishaps) bool {
	now := l.mishaps()
	return now.reconnects != before.reconnects ||
		now.refusal != nil && now.refusal != before.refusal && slices.ContainsFunc(subjects, func(s string) bool { return refuses(now.refusal, s) })
}

func (l *link) fail(err error, matches func(*request) bool) {
	for _, r := range l.requests {
		if matches(r) {
			l.forget(r)
			r.done(nil, err)
		}
	}
}

// audit has a goroutine of its own, because the client's ping blocks.
func (l *link) audit() error {
	ping := func() error {
		ctx, cancel := context.WithTimeout(l.closing, requestTimeout)
		defer cancel()
		return l.conn.FlushWithContext(ctx)
	}
	if err := ping(); err != nil {
		return err
	}
	select {
	case <-time.After(replyGrace):
		return ping()
	case <-l.closing.Done():
		return l.closing.Err()
	}
}

func (l *link) endAudit(err error) {
	from := l.auditFrom
	l.auditFrom = time.Time{}
	l.silent = errors.Is(err, context.DeadlineExceeded) && time.Since(l.heardAt) >= requestTimeout
	if err != nil {
		return
	}
	cause := errNoReply
	if l.heardAt.Before(from) && l.refusal != nil && strings.Contains(l.refusal.Error(), "Subscription to") {
		// The broker drops a subscription that it no longer permits, and does not restore it.
		_ = l.sub.Unsubscribe()
		cause = errors.Join(fmt.Errorf("%w, after %s", errNoReply, l.refusal.Error()), l.subscribe())
	}
	l.fail(cause, func(r *request) bool { return r.sentAt.Before(from) })
}
