package broker_test

import (
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	mbit = 1_000_000 / 8 // bytes a second
	kiB  = 1 << 10
	miB  = 1 << 20
)

// A link relays connections to the rig's broker, and limits how fast the
// broker's bytes come back.
type link struct {
	frozen sync.RWMutex // while it is locked, no byte comes back
	deaf   sync.RWMutex // while it is locked, no byte reaches the broker
}

// throttle has apps that start from now on connect through a link of the given
// bytes a second.
func (r *rig) throttle(rate int) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	l, target := new(link), net.JoinHostPort("127.0.0.1", strconv.Itoa(r.port))
	var relays sync.WaitGroup
	r.t.Cleanup(func() {
		listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			app, err := listener.Accept()
			if err != nil {
				return
			}
			broker, err := net.Dial("tcp", target)
			if err != nil {
				app.Close()
				continue
			}
			relays.Go(func() {
				defer broker.Close()
				_, _ = io.Copy(gated{broker, &l.deaf}, app) // an error is the end of the connection
			})
			relays.Go(func() {
				defer app.Close()
				l.copy(app, broker, rate)
			})
		}
	})
	r.appURL = "nats://" + listener.Addr().String()
	return l
}

func (l *link) copy(to io.Writer, from io.Reader, rate int) {
	chunk := make([]byte, rate/100)
	var due time.Time
	for {
		n, err := from.Read(chunk)
		// Sleeps overshoot on a busy machine, so the link may make up a little lost time.
		if earliest := time.Now().Add(-100 * time.Millisecond); due.Before(earliest) {
			due = earliest
		}
		due = due.Add(time.Duration(n) * time.Second / time.Duration(rate))
		time.Sleep(time.Until(due))
		l.frozen.RLock()
		_, writeErr := to.Write(chunk[:n])
		l.frozen.RUnlock()
		if err != nil || writeErr != nil {
			return
		}
	}
}

// A gated writer waits while its gate is locked.
type gated struct {
	to   io.Writer
	gate *sync.RWMutex
}

func (g gated) Write(p []byte) (int, error) {
	g.gate.RLock()
	defer g.gate.RUnlock()
	return g.to.Write(p)
}

// cut holds back all that either side sends, until mend is called. Neither sees the connection close.
func (l *link) cut() (mend func()) {
	l.deaf.Lock()
	thaw := l.freeze()
	return sync.OnceFunc(func() {
		l.deaf.Unlock()
		thaw()
	})
}

// freeze holds back all that the broker sends, until thaw is called.
func (l *link) freeze() (thaw func()) {
	l.frozen.Lock()
	return sync.OnceFunc(l.frozen.Unlock)
}
