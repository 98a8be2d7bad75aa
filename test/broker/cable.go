package broker

import (
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Cable relays connections to a broker on loopback. While it is cut it reads nothing from
// either side, and closes nothing, as a network that has failed.
type Cable struct {
	URL string
	cut sync.RWMutex
}

// NewCable returns a cable to the given port, which lasts as long as the test.
func NewCable(t testing.TB, port string) *Cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c := &Cable{URL: "nats://" + listener.Addr().String()}
	var relays sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", "127.0.0.1:"+port)
			if err != nil {
				client.Close()
				continue
			}
			relays.Go(func() { c.relay(client, server) })
			relays.Go(func() { c.relay(server, client) })
		}
	})
	return c
}

func (c *Cable) relay(from, to net.Conn) {
	defer to.Close()
	for chunk := make([]byte, 32<<10); ; {
		n, err := from.Read(chunk)
		c.cut.RLock()
		_, writeErr := to.Write(chunk[:n])
		c.cut.RUnlock()
		if err != nil || writeErr != nil {
			return
		}
	}
}

// Cut stops all traffic until mend is called, which it must be before the test ends.
func (c *Cable) Cut() (mend func()) {
	c.cut.Lock()
	return sync.OnceFunc(c.cut.Unlock)
}
