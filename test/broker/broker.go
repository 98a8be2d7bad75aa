// Package broker runs a real nats-server inside the calling process, for the
// tests of natsfx that are beside it.
package broker

import (
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// AnyPort has Start choose a free port.
const AnyPort = server.RANDOM_PORT

// Options are those of a server on a loopback port, with its streams in dir. If
// dir is empty, JetStream is off.
func Options(dir string, port int) *server.Options {
	return &server.Options{
		Host: "127.0.0.1", Port: port,
		JetStream: dir != "", StoreDir: dir,
		NoSigs: true, // the test decides when it stops
	}
}

// Start returns a server that accepts connections.
func Start(opts *server.Options) (*server.Server, error) {
	s, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.ReadyForConnections(20 * time.Second) {
		Stop(s)
		return nil, errors.New("the embedded nats-server did not start")
	}
	return s, nil
}

// Stop shuts s down and waits for that.
func Stop(s *server.Server) {
	s.Shutdown()
	s.WaitForShutdown()
}
